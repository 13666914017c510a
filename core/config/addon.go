package config

import "slices"

// IsAddOn reports whether name is a built-in policy that only adds to another, as
// go and claude do. All are but base and workspace. None grants the working
// directory, so a policy that extends one does not get it by surprise.
func IsAddOn(name string) bool {
	return name != "base" && name != "workspace" && slices.Contains(builtinNames(), name)
}

// WithDefault returns the policies to apply when a caller names these. If they
// are all add-ons, or none is named, they come on top of the defaults.
func WithDefault(named, defaults []string) []string {
	if slices.ContainsFunc(named, func(name string) bool { return !IsAddOn(name) }) {
		return named
	}
	all := slices.Clone(defaults)
	for _, name := range named {
		if !slices.Contains(all, name) {
			all = append(all, name)
		}
	}
	return all
}

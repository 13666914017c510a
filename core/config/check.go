package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/cordon/cordon/sdk/policy"
)

// Check finds the faults that show without looking at the host, in every policy
// whether it is used or not.
func (c Config) Check() error {
	names := slices.Sorted(maps.Keys(c.Policies))
	f := flattener{config: c}
	for _, name := range names {
		if err := f.add(name, c.Source.Origin("policy."+name)); err != nil {
			return err
		}
	}
	if c.DefaultPolicy != "" {
		return f.add(c.DefaultPolicy, c.Source.Origin("default_policy"))
	}
	return nil
}

func (l Layer) check() error {
	for _, item := range l.Items("grants", l.Grants) {
		if _, access := SplitAccess(item.Value); access == policy.Closed {
			return item.Origin.Errorf("grant %q does not end in :ro or :rw", item.Value).
				Fix("write %q to read it, or %q to change it too", item.Value+":ro", item.Value+":rw")
		}
	}
	for key, paths := range map[string][]string{"deny": l.Deny, "private": l.Private, "read_only": l.ReadOnly} {
		for _, item := range l.Items(key, paths) {
			if path, access := SplitAccess(item.Value); access != policy.Closed {
				return item.Origin.Errorf("%s takes a path with no :ro or :rw, not %q", key, item.Value).Fix("write %q", path)
			}
		}
	}
	for _, item := range l.Items("env", l.Env) {
		if name, _, _ := strings.Cut(item.Value, "="); name == "" || strings.ContainsAny(name, " \t$") || strings.Contains(item.Value, "\x00") {
			return item.Origin.Errorf("%q is not the name of a variable", name).Fix(`write "NAME" to pass one on, or "NAME=VALUE" to set it`)
		}
	}
	if !slices.Contains([]string{"", "profile", "real"}, l.HomeDir) {
		return l.Origin("home_dir").Errorf("unknown home_dir %q", l.HomeDir).Fix(`use "profile" or "real"`)
	}
	if !slices.Contains([]string{"", "off", "host"}, l.Network) {
		return l.Origin("network").Errorf("unknown network %q", l.Network).
			Fix(`use "host" for unfiltered IP, or list what may be reached: hosts = ["example.com"]`)
	}
	return nil
}

// SplitAccess separates "PATH:ro" or "PATH:rw". Other colons belong to the path.
// With neither ending, the access is Closed.
func SplitAccess(text string) (string, policy.Access) {
	for _, access := range []policy.Access{policy.Read, policy.Write} {
		if path, ok := strings.CutSuffix(text, ":"+access.String()); ok {
			return path, access
		}
	}
	return text, policy.Closed
}

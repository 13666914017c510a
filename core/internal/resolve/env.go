package resolve

import (
	"maps"
	"slices"
	"strings"

	"github.com/cordon/cordon/core/config"
)

// environment starts empty and takes only what the policy names.
func (r *resolver) environment() []string {
	env := map[string]string{
		"HOME": r.out.Home, "TMPDIR": r.Temp, "CORDON_USER": r.User,
		"PATH": "/usr/local/bin:/usr/bin:/bin",
	}
	if r.out.Exchange != "" {
		env["CORDON_EXCHANGE"] = r.out.Exchange
	}
	for _, item := range r.Layers.List("env", func(p config.Policy) []string { return p.Env }) {
		wanted, value, sets := strings.Cut(item.Value, "=")
		if sets {
			env[wanted] = r.Expand(value)
			continue
		}
		prefix, anyEnding := strings.CutSuffix(wanted, "*")
		for _, variable := range r.Environ {
			if name, value, ok := strings.Cut(variable, "="); ok && (name == wanted || anyEnding && strings.HasPrefix(name, prefix)) {
				env[name] = value
			}
		}
	}
	list := make([]string, 0, len(env))
	for _, name := range slices.Sorted(maps.Keys(env)) {
		list = append(list, name+"="+env[name])
	}
	return list
}

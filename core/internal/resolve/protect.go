package resolve

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/sdk/policy"
)

// eachGrant starts a path that applies at the root of every granted directory.
const eachGrant = "{grant}/"

// protect adds the rules that depend on what was granted.
func (r *resolver) protect() error {
	var entries []Entry
	var writable []string
	for _, grant := range r.out.Entries {
		if grant.Mode != Grant || !grant.chosen() || grant.Kind != policy.Directory {
			continue
		}
		for _, entry := range r.perGrant {
			if entry.closes() || grant.Access == policy.Write {
				entry.Path = join(grant.Path, r.Expand(strings.TrimPrefix(entry.Value, eachGrant)))
				entries = append(entries, entry)
			}
		}
		if grant.Access == policy.Write {
			writable = append(writable, grant.Path)
		} else if r.Named {
			entries = append(entries, serviceSecrets(grant.Path)...)
		}
	}
	return r.addAll(append(entries, r.filesThatGitObeys(writable)...))
}

// serviceSecrets closes what a service keeps at the root of a checkout that its
// users may read.
func serviceSecrets(dir string) []Entry {
	var entries []Entry
	for _, name := range list(dir) {
		if name := name.Name(); strings.HasPrefix(name, ".env") || name == ".mcp.json" {
			entries = append(entries, Fixed(Deny, policy.Closed, join(dir, name), "built-in: a checkout's secrets"))
		}
	}
	return entries
}

// tooBroad reports whether dir holds the home or one of the usual secrets, and so
// may be opened only by a grant that a person wrote.
func (r *resolver) tooBroad(dir string) bool {
	return policy.Contains(dir, r.realHome) ||
		slices.ContainsFunc(r.out.Entries, func(e Entry) bool { return e.Builtin && e.Mode == Deny && policy.Contains(dir, e.Path) })
}

// isDenied reports whether a rule closes path or a directory above it.
func (r *resolver) isDenied(path string) bool {
	return slices.ContainsFunc(r.out.Entries, func(e Entry) bool { return e.closes() && policy.Contains(e.Path, path) })
}

package resolve

import "github.com/cordon/cordon/sdk/policy"

// Lock adds a Locked entry for an existing directory, which must be free of links
// and hold no writable grant.
func (r *Resolved) Lock(dir, what string) {
	entry := Fixed(Locked, policy.Read, dir, what)
	entry.Kind = policy.Directory
	if r.Entries = append(r.Entries, entry); r.Policy.Paths.Access(dir) == policy.Write {
		r.Policy.Paths = policy.NewRules(append(r.Policy.Paths, policy.Rule{Path: dir, Access: policy.Read, Kind: policy.Directory})...)
		r.sources[dir] = source{&entry, policy.Read}
	}
}

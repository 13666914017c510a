package resolve

import (
	"os"
	"slices"
	"strings"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/sdk/policy"
)

// eachGrant starts a read_only path that applies at the root of every writable grant.
const eachGrant = "{grant}/"

// protect adds the rules that depend on what was granted.
func (r *resolver) protect() error {
	obeyed := slices.DeleteFunc(r.Layers.List("read_only", func(p config.Policy) []string { return p.ReadOnly }),
		func(item config.Item) bool { return !strings.HasPrefix(item.Value, eachGrant) })
	var entries []Entry
	for _, grant := range r.out.Entries {
		if grant.Mode != Grant || !grant.chosen() || grant.Kind != policy.Directory {
			continue
		}
		if grant.Access == policy.Write {
			for _, item := range obeyed {
				entries = append(entries, Entry{Item: item, Mode: ReadOnly, Path: grant.Path + "/" + strings.TrimPrefix(item.Value, eachGrant)})
			}
			entries = append(entries, r.repository(grant.Path)...)
		} else if r.Named {
			entries = append(entries, serviceSecrets(grant.Path)...)
		}
	}
	// A broad grant may hold the repository that the command starts in.
	entries = append(entries, r.enclosingRepository()...)
	for _, entry := range entries {
		if err := r.add(entry); err != nil {
			return err
		}
	}
	return nil
}

// serviceSecrets closes what a service keeps at the root of a checkout that its
// users may read.
func serviceSecrets(dir string) []Entry {
	var entries []Entry
	names, _ := os.ReadDir(dir)
	for _, name := range names {
		if name := name.Name(); strings.HasPrefix(name, ".env") || name == ".mcp.json" {
			entries = append(entries, Fixed(Deny, policy.Closed, dir+"/"+name, "built-in: a checkout's secrets"))
		}
	}
	return entries
}

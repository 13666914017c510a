package resolve

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/sdk/policy"
)

// collect gathers the entries of the host and of every layer.
func (r *resolver) collect() error {
	entries := slices.Clone(r.Entries)
	for _, layer := range r.Layers {
		entries = append(entries, written(layer)...)
	}
	if mcp := r.Layers.Last("mcp", func(p config.Policy) string { return p.MCP }); mcp.Value != "" {
		mcp.Builtin = true
		entries = append(entries, Entry{Item: mcp, Mode: Private})
	}
	if len(entries) > MaxRules {
		return tooMany(entries[MaxRules].Origin)
	}
	r.out.Entries = make([]Entry, 0, len(entries)+32)
	for _, entry := range entries {
		if err := r.add(entry); err != nil {
			return err
		}
	}
	return r.addExchange()
}

func written(layer config.Layer) []Entry {
	var entries []Entry
	for _, list := range []struct {
		mode  Mode
		items []config.Item
	}{
		{Grant, layer.Items("grants", layer.Grants)},
		{Own, layer.Items("own", layer.Own)},
		{Deny, layer.Items("deny", layer.Deny)},
		{ReadOnly, layer.Items("read_only", layer.ReadOnly)},
		{Private, layer.Items("private", layer.Private)},
	} {
		for _, item := range list.items {
			entry := Entry{Item: item, Mode: list.mode}
			if entry.opens() {
				entry.Value, entry.Access = config.SplitAccess(item.Value)
				entry.Access = cmp.Or(entry.Access, policy.Write)
			}
			if !strings.HasPrefix(item.Value, eachGrant) {
				entries = append(entries, entry)
			}
		}
	}
	for i, credential := range layer.Credentials {
		if credential.FromFile != "" {
			item := layer.Item("credentials."+strconv.Itoa(i)+".from_file", credential.FromFile)
			entries = append(entries, Entry{Item: item, Mode: Private})
		}
	}
	return entries
}

func (r *resolver) addExchange() error {
	item := r.Layers.Last("exchange", func(p config.Policy) string { return p.Exchange })
	if item.Value == "" {
		return nil
	}
	if err := r.add(Entry{Item: item, Mode: Own, Access: policy.Write}); err != nil {
		return err
	}
	path, err := r.Path(item)
	r.out.Exchange = filepath.Clean(path)
	return err
}

// add resolves an entry's path and keeps the entry.
func (r *resolver) add(entry Entry) (err error) {
	if len(r.out.Entries) >= MaxRules {
		return tooMany(entry.Origin)
	}
	if entry.Path == "" {
		if entry.Path, err = r.Path(entry.Item); err != nil {
			return err
		}
		if before, _, perUser := strings.Cut(entry.Value, "{user}"); perUser && entry.Mode == Own {
			entry.Make = true
			above := entry.Item
			above.Value = cmp.Or(before[:strings.LastIndexByte(before, '/')+1], ".")
			if err := r.add(Entry{Item: above, Mode: Private}); err != nil {
				return err
			}
		}
	}
	found := r.tree.find(entry.Path)
	entry.Path, entry.Kind, entry.links = found.path, found.kind, found.links
	switch {
	case entry.Make:
		if err := r.planDirectory(&entry, found); err != nil {
			return err
		}
	case found.err == errPerProcess && entry.Builtin:
		r.addLinks(found.links)
		return nil
	case found.err == errPerProcess:
		return entry.Origin.Errorf("%s %q names no fixed file: %v", entry.Mode, entry.Value, found.err).
			Fix("name the file itself, or pass its descriptor with --keep-fd")
	case found.kind == policy.Absent && entry.optional():
		return nil
	case errors.Is(found.err, fs.ErrNotExist) && entry.opens():
		return entry.Origin.Errorf("%s %q: %s does not exist", entry.Mode, entry.Value, found.path).Fix("create it, or correct the path")
	case found.kind == policy.Absent && entry.opens():
		return entry.Origin.Errorf("%s %q: %s: %v", entry.Mode, entry.Value, found.path, found.err).Fix("name a path that this account can reach")
	}
	r.out.Entries = append(r.out.Entries, entry)
	return nil
}

// planDirectory notes a directory to make. Such places often lie in /tmp, so it
// refuses one that another account could have put there first.
func (r *resolver) planDirectory(entry *Entry, found found) error {
	owners := map[string]int{found.path: found.owner}
	owners[filepath.Dir(found.path)] = r.tree.look(filepath.Dir(found.path)).owner
	for _, l := range found.links {
		owners[l.Path] = l.owner
	}
	for path, owner := range owners {
		if owner != 0 && owner != os.Geteuid() {
			return entry.Origin.Errorf("%s belongs to another account (uid %d)", path, owner).Fix("remove it, or choose another place")
		}
	}
	if found.kind == policy.Absent {
		entry.Kind = policy.Directory
		r.out.Make = append(r.out.Make, found.path)
	}
	return nil
}

func tooMany(at config.Origin) error {
	return at.Errorf("the policy names more than the limit of %d paths", MaxRules).Fix("name whole directories instead of their files")
}

// guardWorkspace keeps the default policy from granting all of the home, which is
// rarely what someone who ran a command there had in mind.
func (r *resolver) guardWorkspace() error {
	i := slices.IndexFunc(r.out.Entries, func(e Entry) bool { return e.Builtin && e.Value == "cwd" })
	if i < 0 {
		return nil
	}
	dir := r.out.Entries[i].Path
	if !policy.Contains(dir, r.tree.find(r.Home).path) {
		return nil
	}
	if !slices.ContainsFunc(r.out.Entries, func(e Entry) bool { return e.opens() && !e.Builtin && e.Path == dir }) {
		return config.Origin{File: "policy workspace"}.Errorf("the working directory %s would open your whole home", dir).
			Fix("run the command from a project's directory, or grant this one by name: --rw %s", dir)
	}
	r.out.Entries = slices.Delete(r.out.Entries, i, i+1)
	return nil
}

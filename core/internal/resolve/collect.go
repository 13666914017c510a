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
	"syscall"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/sdk/policy"
)

// collect gathers the entries of the host and of every layer.
func (r *resolver) collect() error {
	entries := append(make([]Entry, 0, 192), r.Entries...)
	for _, layer := range r.Layers {
		entries = appendWritten(entries, layer)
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
		add := r.add
		if entry.Path == "" && !entry.opens() {
			add = r.addNarrowing
		}
		if err := add(entry); err != nil {
			return err
		}
	}
	return r.addExchange()
}

func appendWritten(entries []Entry, layer config.Layer) []Entry {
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
			entries = append(entries, entry)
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

// addNarrowing takes a written rule that closes or protects. Those that depend on
// the grants wait until all are known.
func (r *resolver) addNarrowing(entry Entry) error {
	switch {
	case strings.HasPrefix(entry.Value, eachGrant) && entry.Builtin:
		r.perGrant = append(r.perGrant, entry)
		return nil
	case entry.Builtin && !isPattern(entry.Value):
		return r.add(entry)
	}
	if err := r.checkSpelling(entry); err != nil {
		return err
	}
	if entry.Mode != Private {
		r.relative = append(r.relative, entry)
	}
	if isPattern(entry.Value) || strings.HasPrefix(entry.Value, eachGrant) {
		return r.addPattern(entry)
	}
	return r.add(entry)
}

func (r *resolver) addAll(entries []Entry) error {
	for _, entry := range entries {
		if err := r.add(entry); err != nil {
			return err
		}
	}
	return nil
}

// add resolves an entry's path and keeps the entry.
func (r *resolver) add(entry Entry) (err error) {
	if len(r.out.Entries) >= MaxRules {
		return tooMany(entry.Origin)
	}
	if entry.Path == "" {
		if entry.Mode == Own && !entry.Builtin {
			if err := r.checkSpelling(entry); err != nil {
				return err
			}
		}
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
		if entry.opens() {
			r.addLinks(found.links)
		}
		return nil
	case !entry.opens() && found.is(syscall.S_IFCHR) && (entry.Builtin || len(found.links) > 0):
		return nil // such as a history file that is a link to /dev/null
	case !entry.opens() && found.barrier != "" && r.tree.look(found.barrier).owner == os.Geteuid():
		// What lies behind it is unknown, and the sandbox could chmod it open.
		entry.Path, entry.Kind = found.barrier, policy.Directory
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
	i := slices.IndexFunc(r.out.Entries, Entry.isWorkspace)
	if i < 0 {
		return nil
	}
	dir := r.out.Entries[i].Path
	if !policy.Contains(dir, r.realHome) {
		return nil
	}
	if !slices.ContainsFunc(r.out.Entries, func(e Entry) bool { return e.opens() && !e.Builtin && e.Path == dir }) {
		return config.Origin{File: "policy workspace"}.Errorf("the working directory %s would open your whole home", dir).
			Fix("run the command from a project's directory, or grant this one by name: --rw %s", dir)
	}
	r.out.Entries = slices.Delete(r.out.Entries, i, i+1)
	return nil
}

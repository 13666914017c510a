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
	r.out.Entries = make([]Entry, 0, usualPaths)
	for _, entry := range r.Entries {
		if err := r.addWritten(entry); err != nil {
			return err
		}
	}
	for _, layer := range r.Layers {
		if err := r.addLayer(layer); err != nil {
			return err
		}
	}
	if mcp := r.Layers.Last("mcp", func(p config.Policy) string { return p.MCP }); mcp.Value != "" {
		mcp.Builtin = true
		if err := r.add(Entry{Item: mcp, Mode: Private}); err != nil {
			return err
		}
	}
	return r.addExchange()
}

func (r *resolver) addLayer(layer config.Layer) error {
	for _, list := range []struct {
		mode  Mode
		key   string
		paths []string
	}{
		{Grant, "grants", layer.Grants}, {Own, "own", layer.Own},
		{Deny, "deny", layer.Deny}, {ReadOnly, "read_only", layer.ReadOnly}, {Private, "private", layer.Private},
	} {
		if len(list.paths) > MaxRules {
			return tooMany(layer.Origin(list.key))
		}
		for i, path := range list.paths {
			item := layer.Item(list.key+"."+strconv.Itoa(i), path)
			entry := Entry{Item: item, Mode: list.mode, secret: layer.Builtin && list.mode == Deny}
			if entry.opens() {
				entry.Value, entry.Access = config.SplitAccess(item.Value)
				entry.Access = cmp.Or(entry.Access, policy.Write)
			}
			if err := r.addWritten(entry); err != nil {
				return err
			}
		}
	}
	for i, credential := range layer.Credentials {
		if credential.FromFile != "" {
			item := layer.Item("credentials."+strconv.Itoa(i)+".from_file", credential.FromFile)
			if err := r.add(Entry{Item: item, Mode: Private}); err != nil {
				return err
			}
		}
	}
	return nil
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

// addWritten takes a rule as it was written. Those that depend on the grants wait
// until all are known.
func (r *resolver) addWritten(entry Entry) error {
	switch {
	case entry.Path != "" || entry.opens():
		return r.add(entry)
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
		if entry.opens() && strings.Contains(entry.Value, "{user}") {
			if err := r.addPerUser(&entry); err != nil {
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
	case found.err == errPerProcess && entry.Builtin && entry.opens():
		r.addLinks(found.links)
		return nil
	case found.err == errPerProcess && entry.Builtin, !entry.opens() && found.is(syscall.S_IFCHR) && (entry.Builtin || len(found.links) > 0):
		// Such as hooks that are a link to /dev/null: only the links need to stay.
		if len(found.links) == 0 {
			return nil
		}
		entry = Entry{Item: entry.Item, Mode: ReadOnly, Path: found.links[0].Path, Kind: policy.Symlink, links: found.links[1:]}
		entry.Builtin = true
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

// addPerUser prepares for a path with {user}. Under another policy that user may
// write all of their directory, so no link in there may lead out of it.
func (r *resolver) addPerUser(entry *Entry) error {
	above, own := entry.Item, entry.Item
	above.Value, own.Value, _ = splitAtUser(entry.Value)
	dir, _ := r.Path(own)
	dir, found := r.tree.find(dir).path, r.tree.find(entry.Path)
	for _, l := range found.links {
		if policy.Contains(dir, l.Path) && !policy.Contains(dir, found.path) {
			return entry.Origin.Errorf("%q leads out of the user's directory, through the link %s", entry.Value, l.Path).Fix("remove that link")
		}
	}
	if entry.Make = entry.Mode == Own; entry.Make {
		return r.add(Entry{Item: above, Mode: Private})
	}
	return nil
}

// planDirectory notes a directory to make. Such places often lie in /tmp, so it
// refuses one that another account could have put there first.
func (r *resolver) planDirectory(entry *Entry, found found) error {
	steps := []string{found.path, filepath.Dir(found.path)}
	for dir := steps[1]; dir != "/"; dir = filepath.Dir(dir) {
		if r.tree.look(filepath.Dir(dir)).mode&syscall.S_IWOTH != 0 {
			steps = append(steps, dir)
		}
	}
	for _, l := range found.links {
		steps = append(steps, l.Path)
	}
	for _, path := range steps {
		if owner := r.tree.look(path).owner; owner != 0 && owner != os.Geteuid() {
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

// guardWorkspace keeps the default policy from granting all of the home or one of
// its secrets, which is rarely what someone who ran a command there had in mind.
func (r *resolver) guardWorkspace() error {
	i := slices.IndexFunc(r.out.Entries, Entry.isWorkspace)
	if i < 0 {
		return nil
	}
	dir := r.out.Entries[i].Path
	reach := "your whole home"
	if secret := r.secretAround(dir); secret != nil {
		reach = secret.Value + ", which holds secrets"
	} else if !policy.Contains(dir, r.realHome) {
		return nil
	}
	if !slices.ContainsFunc(r.out.Entries, func(e Entry) bool { return e.opens() && !e.Builtin && e.Path == dir }) {
		return config.Origin{File: "policy workspace"}.Errorf("the working directory %s would open %s", dir, reach).
			Fix("run the command from a project's directory, or grant this one by name: --rw %s", dir)
	}
	r.out.Entries = slices.Delete(r.out.Entries, i, i+1)
	return nil
}

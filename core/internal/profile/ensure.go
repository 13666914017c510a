package profile

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Contents is what a policy wants of a profile.
type Contents struct {
	// Policies replace the remembered ones, unless there are none.
	Policies []string
	Managed  []Entry
	// Seeds maps paths to the content that they get where nothing is.
	Seeds map[string]string
	Kit   Kit
}

// Ensured is the outcome of Ensure.
type Ensured struct {
	Record Record
	// Live keeps the entries in place until it is released.
	Live *Lock
	// Displaced names the user's files that stood where a managed entry belongs,
	// as they are now called.
	Displaced []string
}

// Ensure makes the profile and brings it in line with want. While another sandbox
// of the user is live it only adds. With hold, the caller counts as a live one.
func (p Profile) Ensure(want Contents, hold bool) (done Ensured, err error) {
	t, err := p.takeTurn()
	if err != nil {
		return done, err
	}
	defer t.end()
	old, err := p.Record()
	if err != nil {
		return done, err
	}
	if err := p.makeHome(); err != nil {
		return done, err
	}
	if done.Record, err = p.next(old, want, t.alone); err != nil {
		return done, err
	}
	// The record never lacks an entry that is there: a kill would make it the user's.
	both := done.Record
	both.Managed, both.Kits = withOthers(both.Managed, old.Managed), union(both.Kits, old.Kits)
	if err := p.save(old, both); err != nil {
		return done, err
	}
	if done.Displaced, err = p.arrange(old.Managed, done.Record.Managed, want); err != nil {
		return done, err
	}
	if err := p.arrangeKits(old.Kits, done.Record.Kits, want.Kit); err != nil {
		return done, err
	}
	if err := p.save(both, done.Record); err != nil || !hold {
		return done, err
	}
	if err := t.live.take(syscall.LOCK_SH); err != nil {
		return done, err
	}
	done.Live, t.live = t.live, nil
	return done, nil
}

// next is the record as it will be.
func (p Profile) next(old Record, want Contents, alone bool) (Record, error) {
	next := Record{Version: formatVersion, Policies: old.Policies, Managed: withOthers(want.Managed, nil)}
	if len(want.Policies) > 0 {
		next.Policies = want.Policies
	}
	if len(want.Kit) > 0 {
		next.Kits = []string{want.Kit.name()}
	}
	if alone {
		return next, nil
	}
	for _, entry := range want.Managed {
		// A file stays as it is, since each sandbox has its own version in its kit.
		if held, ok := find(old.Managed, entry.Path); ok && held.Link != entry.Link {
			return next, fmt.Errorf("%s would lead to %s, but a running sandbox of user %s needs it to lead to %s\n"+
				"  end that sandbox first, or give one of the two skills another name", entry.Path, entry.Link, p.User, held.Link)
		}
	}
	next.Managed, next.Kits = withOthers(old.Managed, want.Managed), union(next.Kits, old.Kits)
	return next, nil
}

func (p Profile) save(old, next Record) error {
	if next.equal(old) {
		return nil
	}
	return writeJSON(p.recordPath(), next)
}

// arrange takes the home from the entries before to those after.
func (p Profile) arrange(before, after []Entry, want Contents) ([]string, error) {
	if len(before)+len(after)+len(want.Seeds) == 0 {
		return nil, nil
	}
	root, err := os.OpenRoot(p.Path)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	h := &home{root: root, entered: map[string]bool{".": true}}
	for _, entry := range before {
		if _, stays := find(after, entry.Path); !stays {
			if err := h.remove(entry); err != nil {
				return h.displaced, err
			}
		}
	}
	for _, entry := range want.Managed {
		if current, _ := find(after, entry.Path); current.Digest != entry.Digest {
			continue
		}
		previous, _ := find(before, entry.Path)
		if err := h.put(entry, previous, want.Kit[entry.Path]); err != nil {
			return h.displaced, err
		}
	}
	for path, content := range want.Seeds {
		if err := h.seed(filepath.Clean(path), content); err != nil {
			return h.displaced, err
		}
	}
	return h.displaced, nil
}

func byPath(a, b Entry) int { return strings.Compare(a.Path, b.Path) }

// withOthers orders entries, together with those of others that have another path.
func withOthers(entries, others []Entry) []Entry {
	all := slices.Concat(entries, others)
	slices.SortStableFunc(all, byPath)
	return slices.CompactFunc(all, func(a, b Entry) bool { return a.Path == b.Path })
}

func find(ordered []Entry, path string) (Entry, bool) {
	if i, found := slices.BinarySearchFunc(ordered, Entry{Path: path}, byPath); found {
		return ordered[i], true
	}
	return Entry{}, false
}

func union(a, b []string) []string {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}

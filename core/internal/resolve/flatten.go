package resolve

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/sdk/policy"
)

// flatten reduces the entries to rules of which the deepest simply wins.
func (r *resolver) flatten() error {
	r.markFutureDirectories()
	entries, err := r.inForce(r.out.Entries)
	if err != nil {
		return err
	}
	// A grant that follows a link which the sandbox could have planted must open
	// nothing that is not open without it.
	rules, sources := combine(entries)
	suspect := func(e Entry) bool { return e.opens() && plantable(e, rules) != "" }
	if slices.ContainsFunc(entries, suspect) {
		trusted := slices.DeleteFunc(slices.Clone(entries), suspect)
		without, _ := combine(trusted)
		for _, e := range entries {
			if !suspect(e) {
				continue
			}
			if without.Access(e.Path) >= e.Access {
				trusted = append(trusted, e)
			} else if !e.optional() {
				return r.refusePlantedLink(e, rules)
			}
		}
		entries = trusted
		rules, sources = combine(entries)
	}
	for _, e := range entries {
		if e.opens() {
			r.addLinks(e.links)
		}
	}
	r.out.Entries, r.out.Policy.Paths, r.out.sources = entries, rules, sources
	return nil
}

// markFutureDirectories counts as directories the parents of those yet to be made.
func (r *resolver) markFutureDirectories() {
	for _, made := range r.out.Make {
		for i, e := range r.out.Entries {
			if e.Kind == policy.Absent && policy.Contains(e.Path, made) {
				r.out.Entries[i].Kind = policy.Directory
			}
		}
	}
}

// inForce holds each grant against the private and locked paths, and drops in place
// what yields, such as a built-in rule whose very path a grant names.
func (r *resolver) inForce(entries []Entry) ([]Entry, error) {
	walls, locks, named := index{}, index{}, map[string]bool{}
	for i := range entries {
		e := &entries[i]
		switch {
		case e.Mode == Private, e.Mode == Own && (walls[e.Path] == nil || walls[e.Path].Mode == Own && e.Access < walls[e.Path].Access):
			walls[e.Path] = new(*e)
		case e.Mode == Locked:
			locks[e.Path] = new(*e)
		}
		if e.chosen() {
			named[e.Path] = true
		}
	}
	kept := entries[:0]
	for _, e := range entries {
		if e.Builtin && named[e.Path] && (e.Mode == Deny || e.Mode == ReadOnly) {
			continue
		}
		if !e.opens() {
			kept = append(kept, e)
		} else if err := breach(e, walls.above(e.Path), locks.above(e.Path)); err == nil {
			kept = append(kept, e)
		} else if !e.optional() {
			return nil, err
		}
	}
	return r.withoutYielding(kept), nil
}

// withoutYielding drops the discovered grants that would undo a rule which narrows,
// or would themselves narrow a grant.
func (r *resolver) withoutYielding(entries []Entry) []Entry {
	if !slices.ContainsFunc(entries, func(e Entry) bool { return e.discovered }) {
		return entries
	}
	closed, readOnly := make(index, len(entries)/2), make(index, len(entries)/4)
	for i := range entries {
		if e := &entries[i]; e.closes() {
			closed[e.Path] = e
		} else if !e.opens() {
			readOnly[e.Path] = e
		}
	}
	// The indexes are asked only whether a path is in them, so entries may move.
	return slices.DeleteFunc(entries, func(e Entry) bool {
		return e.discovered && (closed.above(e.Path) != nil || r.granted.Access(e.Path) > e.Access ||
			e.Access == policy.Write && readOnly.above(e.Path) != nil)
	})
}

// breach says why e may not open its path, given the nearest Private or Own entry
// and the nearest Locked one.
func breach(e Entry, wall, lock *Entry) error {
	switch {
	case lock != nil && e.Access == policy.Write:
		return e.Origin.Errorf("%s %q would make %s writable (%s)", e.Mode, e.Value, lock.Path, lock.Origin).
			Fix("a sandbox may never change that; grant it :ro, or edit it from outside")
	case wall == nil:
	case e.Mode == Own && wall.Mode == Private:
		return e.Origin.Errorf("own %q is the private directory %s itself (%s)", e.Value, wall.Path, wall.Origin).
			Fix(`name a place inside it, such as: own = [%q]`, filepath.Join(wall.Path, "{user}"))
	case e.Mode == Grant && wall.Mode == Private && wall.Kind == policy.File:
		return e.Origin.Errorf("grant %q names the private file %s (%s)", e.Value, wall.Path, wall.Origin).
			Fix("no grant opens it; remove this one")
	case e.Mode == Grant && wall.Mode == Private:
		return e.Origin.Errorf("grant %q lies inside the private directory %s (%s)", e.Value+":"+e.Access.String(), wall.Path, wall.Origin).
			Fix(`to give each user their own part of it, use: own = [%q]`, filepath.Join(e.Path, "{user}"))
	case e.Mode == Grant && e.Access > wall.Access && !wall.Builtin:
		return e.Origin.Errorf("grant %q would write inside the read-only place %s (%s)", e.Value, wall.Path, wall.Origin).
			Fix(`only own opens more of a private directory: own = [%q]`, e.Path)
	}
	return nil
}

// index finds entries by path.
type index map[string]*Entry

func (x index) above(path string) *Entry {
	for x[path] == nil && path != "/" {
		path = path[:max(strings.LastIndexByte(path, '/'), 1)]
	}
	return x[path]
}

// source is the entry behind a rule, and the access that it came to.
type source struct {
	*Entry
	access policy.Access
}

// combine gives the rules, and the entry behind each.
func combine(entries []Entry) (policy.Rules, map[string]source) {
	list := make([]policy.Rule, 0, len(entries)/2)
	sources := make(map[string]source, len(entries)/2)
	add := func(e *Entry, access policy.Access) {
		// Of equal rules a person's is kept, since it may not be given up as a preference.
		if old, ok := sources[e.Path]; !ok || access < old.access || access == old.access && old.Builtin && !e.Builtin {
			sources[e.Path] = source{e, access}
		}
		list = append(list, policy.Rule{Path: e.Path, Access: access, Kind: e.Kind})
	}
	grants := make(index, len(entries)/2)
	for i := range entries {
		if e := &entries[i]; e.opens() {
			grants[e.Path] = e
			add(e, e.Access)
		}
	}
	for i := range entries {
		if e := &entries[i]; e.closes() && grants.above(e.Path) != nil {
			add(e, policy.Closed)
		}
	}
	opened := policy.NewRules(list...)
	for i := range entries {
		e := &entries[i]
		if (e.Mode == ReadOnly || e.Mode == Locked) && opened.Access(e.Path) == policy.Write {
			add(e, policy.Read)
		}
		// Replacing a link on the way would lead the host to another file.
		for _, l := range e.links {
			if !e.opens() && opened.Access(l.Path) == policy.Write {
				pin := *e
				pin.Path, pin.Kind, pin.Builtin = l.Path, policy.Symlink, true
				add(&pin, policy.Read)
			}
		}
	}
	rules := policy.NewRules(list...)
	// A rule that repeats the one above it is gone, so that one inherits its weight.
	for _, e := range sources {
		if e.Builtin || e.opens() {
			continue
		}
		if above, ok := rules.Deciding(e.Path); ok && above.Access == e.access && sources[above.Path].Builtin {
			heir := *sources[above.Path].Entry
			heir.Builtin = false
			sources[above.Path] = source{&heir, above.Access}
		}
	}
	return rules, sources
}

// plantable returns a link on the way to e that the sandbox can replace, or "".
func plantable(e Entry, rules policy.Rules) string {
	for _, l := range e.links {
		if rules.Access(l.Path) == policy.Write {
			return l.Path
		}
	}
	return ""
}

func (r *resolver) refusePlantedLink(e Entry, rules policy.Rules) error {
	planted := plantable(e, rules)
	if planted == "" {
		return nil
	}
	return e.Origin.Errorf("%q leads to %s through the link %s, which the sandbox can change", e.Value, e.Path, planted).
		Fix("if that is where it should lead, name %s itself", e.Path)
}

package resolve

import (
	"io/fs"
	"maps"
	"os"
	"slices"
	"syscall"

	"github.com/cordon/cordon/sdk/policy"
)

// walk matches all patterns in one pass over the places that a grant reaches.
type walk struct {
	*resolver
	rules policy.Rules
	// starts holds the segments that begin in each directory yet to be visited.
	starts map[string][]*segment
	// begun ends cycles of links.
	begun   map[beginning]bool
	matches []Entry
}

type beginning struct {
	dir string
	at  *segment
}

func (r *resolver) matchPatterns() error {
	if len(r.patterns) == 0 {
		return nil
	}
	entries, err := r.inForce(slices.Clone(r.out.Entries))
	if err != nil {
		return err
	}
	w := walk{resolver: r, starts: map[string][]*segment{}, begun: map[beginning]bool{}}
	w.rules, _ = combine(entries)
	for _, p := range r.patterns {
		if p.start != "" {
			w.begin(p.start, p.first)
			continue
		}
		for _, grant := range r.out.Entries {
			if grant.chosen() || grant.discovered && grant.Path == r.checkout.top {
				w.begin(grant.Path, p.first)
			}
		}
	}
	for len(w.starts) > 0 {
		// Outermost first, since a visit takes along the starts beneath it.
		for _, dir := range slices.SortedFunc(maps.Keys(w.starts), policy.ComparePaths) {
			if err := w.visit(dir, nil); err != nil {
				return err
			}
		}
	}
	slices.SortStableFunc(w.matches, func(a, b Entry) int { return policy.ComparePaths(a.Path, b.Path) })
	return r.addAll(w.matches)
}

func (w *walk) begin(dir string, at *segment) {
	if f := w.tree.find(dir); f.barrier != "" {
		_ = w.unreadable(f.barrier, []*segment{at}, syscall.EACCES)
	} else if key := (beginning{f.path, at}); f.kind == policy.Directory && !w.begun[key] {
		w.begun[key] = true
		w.starts[f.path] = append(w.starts[f.path], at)
	}
}

// enter adds s, and what may follow it at once.
func enter(set []*segment, s *segment) []*segment {
	for ; !slices.Contains(set, s); s = s.next {
		if set = append(set, s); s.text != anyDepth {
			break
		}
	}
	return set
}

func (w *walk) visit(dir string, active []*segment) error {
	for _, s := range w.starts[dir] {
		active = enter(slices.Clip(active), s)
	}
	delete(w.starts, dir)
	if len(active) == 0 {
		return nil
	}
	// Links in a closed directory may lead into a grant, but only a named level follows them.
	deep := slices.ContainsFunc(active, func(s *segment) bool { return s.text == anyDepth })
	if deep && (dir == "/proc" || dir == "/sys" || w.rules.Access(dir) == policy.Closed && len(w.rules.Beneath(dir)) == 0) {
		if active = withoutDeep(active); len(active) == 0 {
			return nil
		}
	}
	children, err := readDir(dir)
	if err != nil {
		return w.unreadable(dir, active, err)
	}
	for _, child := range children {
		if err := w.step(dir, child, active); err != nil {
			return err
		}
	}
	return nil
}

// withoutDeep drops each "**" and what enter added for it.
func withoutDeep(active []*segment) []*segment {
	return slices.DeleteFunc(slices.Clone(active), func(s *segment) bool {
		return s.text == anyDepth || slices.ContainsFunc(active, func(deep *segment) bool { return deep.text == anyDepth && deep.next == s })
	})
}

func (w *walk) step(dir string, child fs.DirEntry, active []*segment) error {
	var below []*segment
	closed := false
	for _, s := range active {
		switch {
		case s.text == anyDepth:
			if child.IsDir() {
				below = enter(below, s)
			}
		case !s.matches(child.Name()):
		case s.next == nil:
			if len(w.matches) >= MaxRules {
				return s.rule.Origin.Errorf("%s %q matches more than the limit of %d paths", s.rule.Mode, s.rule.Value, MaxRules).
					Fix("name whole directories instead of their files")
			}
			w.match(s, join(dir, child.Name()))
			closed = closed || s.rule.closes()
		case child.IsDir():
			below = enter(below, s.next)
		case child.Type() == fs.ModeSymlink:
			w.begin(join(dir, child.Name()), s.next)
		}
	}
	if len(below) == 0 {
		return nil
	}
	path := join(dir, child.Name())
	if closed && !w.holdsGrant(path) {
		return nil
	}
	return w.visit(path, below)
}

func (w *walk) holdsGrant(dir string) bool {
	return slices.ContainsFunc(w.out.Entries, func(e Entry) bool { return e.opens() && policy.Contains(dir, e.Path) })
}

func (w *walk) match(s *segment, path string) {
	entry := *s.rule
	entry.Path, entry.Matched = path, true
	w.matches = append(w.matches, entry)
}

// unreadable gives a directory that cannot be listed the rule of each pattern that
// could match in it. The sandbox might chmod it open, or guess a name.
func (w *walk) unreadable(dir string, active []*segment, err error) error {
	switch {
	case os.IsNotExist(err), err == syscall.ENOTDIR, err == syscall.ELOOP: // it has just gone
	case !os.IsPermission(err):
		rule := active[0].rule
		return rule.Origin.Errorf("%s %q: cannot list %s: %v", rule.Mode, rule.Value, dir, err).Fix("try again, or narrow the pattern")
	case w.rules.Access(dir) != policy.Closed:
		for _, s := range active {
			w.match(s, dir)
		}
	}
	return nil
}

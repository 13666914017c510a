package resolve

import (
	"runtime"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// pattern is a written rule that is matched against the tree at the start.
type pattern struct {
	// start is the directory where matching begins, or "" for every grant.
	start string
	first *segment
}

// segment matches one name. A walk holds, in each directory, the segments that
// the next name could match.
type segment struct {
	text string
	rule *Entry
	next *segment // nil ends the pattern
}

const anyDepth = "**"

func isPattern(text string) bool {
	return strings.ContainsAny(text, "*?[{") && strings.ContainsAny(Place{}.Expand(text), "*?[{")
}

// splitPattern divides a written path before its first name that is a pattern.
func splitPattern(text string) (start string, names []string) {
	names = strings.Split(text, "/")
	i := slices.IndexFunc(names, isPattern)
	if i < 0 {
		return text, nil
	} else if i == 0 {
		return ".", names
	}
	return strings.Join(names[:i], "/") + "/", names[i:]
}

func (r *resolver) addPattern(entry Entry) error {
	start, names := splitPattern(entry.Value)
	everyGrant := start == "." && (names[0] == anyDepth || names[0]+"/" == eachGrant)
	if everyGrant && names[0] != anyDepth {
		names = names[1:]
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == "" || name == "." })
	for len(names) > 0 && names[len(names)-1] == anyDepth {
		names = names[:len(names)-1] // a rule covers all beneath its path anyway
	}
	item := entry.Item
	item.Value = start
	dir, err := r.Path(item)
	if err != nil {
		return err
	}
	literal := entry
	literal.Path = dir + "/" + r.Expand(strings.Join(names, "/"))
	switch {
	case everyGrant && len(names) == 0:
		return entry.Origin.Errorf("%s %q matches everything", entry.Mode, entry.Value).Fix(`add a name, as in "**/.env"`)
	case everyGrant && !slices.ContainsFunc(names, isPattern):
		r.perGrant = append(r.perGrant, entry)
		return nil
	case len(names) == 0:
		return r.add(literal)
	}
	// app/[id]/secret is also a plain path, which holds even while it is absent.
	last := len(names)
	for !isPattern(names[last-1]) {
		last--
	}
	isLiteral := !everyGrant && r.tree.exists(dir+"/"+r.Expand(strings.Join(names[:last], "/")))
	var p pattern
	for _, name := range slices.Backward(names) {
		if (name == ".." || !doublestar.ValidatePattern(name)) && !isLiteral {
			return entry.Origin.Errorf("%s %q is not a valid pattern at %q", entry.Mode, entry.Value, name).
				Fix(`close each [ and { within one name, and put ".." before the first wildcard`)
		}
		p.first = &segment{text: r.Expand(name), rule: &entry, next: p.first}
	}
	if !everyGrant {
		p.start = dir
	}
	r.patterns = append(r.patterns, p)
	if isLiteral {
		return r.add(literal)
	}
	return nil
}

func (s *segment) matches(name string) bool {
	text := s.text
	if runtime.GOOS == "darwin" { // its volumes mostly ignore case
		text, name = strings.ToLower(text), strings.ToLower(name)
	}
	if name == text {
		return true
	}
	// Most patterns are a name or "*.ext", and most files are neither.
	if end := text[strings.LastIndexAny(text, `*?]}\`)+1:]; !strings.HasSuffix(name, end) {
		return false
	}
	return doublestar.MatchUnvalidated(text, name)
}

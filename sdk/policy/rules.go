package policy

import (
	"slices"
	"strings"
)

// Access is what a rule allows. Each level includes the ones before it.
type Access uint8

// The levels of access.
const (
	// Closed allows nothing but passing through to a deeper rule.
	Closed Access = iota
	// Read allows reading, listing and executing.
	Read
	// Write also allows creating, changing, renaming and deleting.
	Write
)

func (a Access) String() string { return [...]string{"closed", "ro", "rw"}[a] }

// MarshalText gives "closed", "ro" or "rw".
func (a Access) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// Kind is what stood at a rule's path when the policy was resolved.
type Kind uint8

// The kinds of path. Only a rule that narrows can be Absent or a Symlink.
const (
	Absent Kind = iota
	Directory
	// File is anything else, devices included.
	File
	// Symlink marks a rule on the link itself, which must not be replaced.
	// What it points to has a rule of its own.
	Symlink
)

func (k Kind) String() string { return [...]string{"absent", "directory", "file", "symlink"}[k] }

// MarshalText gives the kind's name.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// Rule gives Access to Path and to everything beneath it that has no deeper rule.
type Rule struct {
	Path   string
	Access Access
	Kind   Kind
}

// Rules is a set of rules as NewRules returns it: one for each path, and in
// tree order, so that a directory is directly followed by all that it contains.
type Rules []Rule

// NewRules orders rules. Of several for one path the narrowest stays, and a rule
// that repeats what it would inherit goes.
func NewRules(rules ...Rule) Rules {
	sorted := slices.Clone(rules)
	slices.SortFunc(sorted, func(a, b Rule) int {
		if order := ComparePaths(a.Path, b.Path); order != 0 {
			return order
		}
		return int(a.Access) - int(b.Access)
	})
	sorted = slices.CompactFunc(sorted, func(a, b Rule) bool { return a.Path == b.Path })
	kept := make(Rules, 0, len(sorted))
	for _, rule := range sorted {
		if rule.Access != kept.Access(rule.Path) {
			kept = append(kept, rule)
		}
	}
	return kept
}

// Access answers whether path may be accessed: the deepest rule wins. The path
// must be absolute, clean and free of symbolic links.
func (rs Rules) Access(path string) Access {
	rule, _ := rs.Deciding(path)
	return rule.Access
}

// Deciding returns the deepest rule at or above path, if there is one.
func (rs Rules) Deciding(path string) (Rule, bool) {
	for {
		if i, found := rs.search(path); found {
			return rs[i], true
		}
		if len(path) <= 1 {
			return Rule{}, false
		}
		path = parent(path)
	}
}

// Beneath returns the rules strictly inside dir.
func (rs Rules) Beneath(dir string) Rules {
	start, found := rs.search(dir)
	if found {
		start++
	}
	end := start
	for end < len(rs) && Contains(dir, rs[end].Path) {
		end++
	}
	return rs[start:end]
}

// Narrows reports whether rule takes away access that the rules above it give.
func (rs Rules) Narrows(rule Rule) bool {
	return rule.Path != "/" && rule.Access < rs.Access(parent(rule.Path))
}

// Pinned reports whether path must be neither renamed, removed nor replaced,
// even in a writable directory: it has a rule or leads to one, and moving it
// would move files out from under their rule.
func (rs Rules) Pinned(path string) bool {
	i, _ := rs.search(path)
	return i < len(rs) && Contains(path, rs[i].Path)
}

func (rs Rules) search(path string) (int, bool) {
	return slices.BinarySearchFunc(rs, path, func(r Rule, p string) int { return ComparePaths(r.Path, p) })
}

// Contains reports whether path is dir or lies inside it.
func Contains(dir, path string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// ComparePaths gives tree order: byte order, but with the separator first.
func ComparePaths(a, b string) int {
	for i := range min(len(a), len(b)) {
		switch {
		case a[i] == b[i]:
		case a[i] == '/':
			return -1
		case b[i] == '/':
			return 1
		default:
			return int(a[i]) - int(b[i])
		}
	}
	return len(a) - len(b)
}

func parent(path string) string { return path[:max(strings.LastIndexByte(path, '/'), 1)] }

// Package ruleset turns path rules into Landlock rulesets, and knows how far
// such a ruleset reaches. It may import only what a launcher may.
//
// Landlock only grants, and a grant covers all that lies beneath it. A directory
// with a narrower rule inside is therefore split: it gets the rights that hold
// throughout it, and its entries get the rest one by one.
package ruleset

import (
	"path"
	"strings"
	"unicode"

	"github.com/cordon/cordon/sdk/policy"
	"golang.org/x/sys/unix"
)

// node is a path that has a rule or leads to one.
type node struct {
	path   string
	access policy.Access
	// floor is the least access at or beneath the path.
	floor policy.Access
	// grant is set if the path has more access than its parent.
	grant bool
	// replaceable is set for a single file, whose rule stays with the old one.
	replaceable bool
	children    map[string]*node
	// folded holds the children by their names in one case.
	folded map[string]*node
}

// Tree is a set of rules, arranged by path.
type Tree struct {
	root *node
	Entries
}

// NewTree arranges rules, which are in tree order.
func NewTree(rules policy.Rules) *Tree {
	top := rules.Access("/")
	t := &Tree{root: &node{path: "/", access: top, floor: top, grant: true}, Entries: Entries{Ruled: map[FileID]policy.Access{}}}
	for _, rule := range rules {
		n := t.root
		for end := 0; n.path != rule.Path; {
			n.floor = min(n.floor, rule.Access)
			var name string
			name, end = component(rule.Path, end)
			if n.children[name] == nil {
				n.add(name, rule.Path[:end], rules.Access(rule.Path[:end]))
			}
			n = n.children[name]
		}
		n.replaceable = replaceable(rule)
	}
	return t
}

// replaceable is true of a file that the host may save by renaming another onto it.
func replaceable(rule policy.Rule) bool {
	return rule.Kind == policy.File && !policy.Contains("/dev", rule.Path)
}

// trusted is true if the path's rule is taken to be in place without a look.
func (n *node) trusted() bool { return n.grant && !n.replaceable }

func (n *node) add(name, path string, access policy.Access) {
	if n.children == nil {
		n.children, n.folded = map[string]*node{}, map[string]*node{}
	}
	child := &node{path: path, access: access, floor: access, grant: access > n.access}
	n.children[name] = child
	if n.access > policy.Closed {
		n.folded[fold(name)] = child
	}
}

func fold(name string) string {
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, name)
}

// component returns the name after the slash at path[start], and where it ends.
func component(path string, start int) (name string, end int) {
	name, _, _ = strings.Cut(path[start+1:], "/")
	return name, start + 1 + len(name)
}

// Covers reports whether the ruleset by itself gives need at path. It only
// chooses between the kernel and the supervisor; neither relies on it to refuse.
func (t *Tree) Covers(path string, need policy.Access) bool {
	n := t.root
	for end := 0; n.floor < need; {
		if n.path == path {
			return false
		}
		var name string
		name, end = component(path, end)
		if n.children[name] == nil {
			return n.access >= need && t.ruled(path[:end], need)
		}
		n = n.children[name]
	}
	return n.trusted() || t.ruled(n.path, need)
}

// Executes reports whether the ruleset lets program run. Unlike Covers it finds
// the rules that have moved with their files.
func (t *Tree) Executes(program string) bool {
	found := t.Covers(program, policy.Read)
	for at := program; !found && at != "/"; at = path.Dir(at) {
		found = t.ruled(at, policy.Read)
	}
	return found
}

func (t *Tree) ruled(path string, need policy.Access) bool {
	var stat unix.Stat_t
	return unix.Lstat(path, &stat) == nil && t.Ruled[IDOf(&stat)] >= need
}

// Disguised reports whether path may be another spelling of one that has or
// leads to a rule, on a file system that ignores case.
func (t *Tree) Disguised(path string) bool {
	for n, end := t.root, 0; n.path != path; {
		var name string
		name, end = component(path, end)
		if n.children[name] == nil {
			return n.disguises(name, path[:end])
		}
		n = n.children[name]
	}
	return false
}

// disguises looks at the true name last, since the sandbox may create that but
// never remove it. While neither exists there is no telling.
func (n *node) disguises(name, path string) bool {
	if len(n.folded) == 0 {
		return false
	}
	twin := n.folded[fold(name)]
	if twin == nil {
		return false
	}
	var before, other, after unix.Stat_t
	existed := unix.Lstat(twin.path, &before) == nil
	if unix.Lstat(path, &other) != nil {
		return !existed
	}
	return unix.Lstat(twin.path, &after) == nil && IDOf(&after) == IDOf(&other)
}

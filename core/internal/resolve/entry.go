package resolve

import (
	"strings"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/sdk/policy"
)

// Mode is the kind of rule that an entry was written as.
type Mode string

// The modes. Each is named after its config key where it has one.
const (
	Grant Mode = "grant"
	// Own is a grant that may lie inside a Private directory.
	Own Mode = "own"
	// Deny and ReadOnly narrow a grant, and a deeper grant undoes them.
	Deny     Mode = "deny"
	ReadOnly Mode = "read_only"
	// Private is a Deny that no grant undoes, and Locked such a ReadOnly.
	Private Mode = "private"
	Locked  Mode = "locked"
)

// Entry is one rule as it was written.
type Entry struct {
	// Item.Value is the path as written. For a built-in entry, holding the rule
	// when the path is absent or replaced is a preference and not a need.
	config.Item
	Mode Mode
	// Path is absolute, and after resolving also free of links.
	Path  string
	links []policy.Link
	Kind  policy.Kind
	// Access is that of a Grant or an Own.
	Access policy.Access
	// Make says that the directory is created at the start if it is absent.
	Make bool
	// Matched says that Value is a glob, and Path one of its matches.
	Matched bool

	// discovered marks a grant that Cordon found and no policy names. It yields to
	// every rule that closes.
	discovered bool
	// secret marks the deny of one of the usual secrets.
	secret bool
}

// Fixed is an entry that Cordon itself adds. What names it in messages.
func Fixed(mode Mode, access policy.Access, path, what string) Entry {
	item := config.Item{Value: path, Origin: config.Origin{File: what}, Builtin: true}
	return Entry{Item: item, Mode: mode, Access: access, Path: path}
}

// discover is a grant that Cordon found.
func discover(access policy.Access, path, what string) Entry {
	entry := Fixed(Grant, access, path, what)
	entry.discovered = true
	return entry
}

func (e Entry) closes() bool { return e.Mode == Deny || e.Mode == Private }

func (e Entry) opens() bool { return e.Mode == Grant || e.Mode == Own }

func (e Entry) namesCwd() bool { return e.Value == "cwd" || strings.HasPrefix(e.Value, "cwd/") }

// optional marks the grants of built-in policies, which yield where a person's
// grant would be an error.
func (e Entry) optional() bool { return e.Builtin && e.Mode == Grant && !e.namesCwd() }

// chosen marks what a person opened.
func (e Entry) chosen() bool { return e.opens() && (!e.Builtin || e.namesCwd()) }

// isWorkspace marks the default policy's grant of the working directory.
func (e Entry) isWorkspace() bool { return e.Builtin && e.Mode == Grant && e.Value == "cwd" }

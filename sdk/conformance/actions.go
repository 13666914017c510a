package conformance

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/cordon/cordon/sdk/conformance/internal/probe"
	"github.com/cordon/cordon/sdk/policy"
)

// writable is a directory that every stage with file cases may write, and in
// which the allowed neighbour of each refused action takes place.
const writable = "$/work/open"

// action is a way to change a path.
type action struct {
	name string
	// on makes ready whatever the call needs.
	on       func(t *trial, path string) probe.Call
	needs    policy.Feature
	optional bool
}

func simple(op probe.Op) action {
	return action{name: string(op), on: func(_ *trial, path string) probe.Call { return op.On(path) }}
}

func (a action) whereSupported() action {
	a.optional = true
	return a
}

// nextDoor is where spare files go.
func (t *trial) nextDoor() string { return cmp.Or(t.within, writable) }

// spare makes a new file that may be changed.
func (t *trial) spare() string {
	name := t.fresh(t.nextDoor() + "/file")
	t.hostCreates(name)
	return name
}

func renaming() action {
	return action{name: "rename", on: func(t *trial, path string) probe.Call { return probe.Rename.On(path, t.fresh(path)) }}
}

func movingOut() action {
	return action{name: "move-out", on: func(t *trial, path string) probe.Call { return probe.Rename.On(path, t.fresh(t.nextDoor()+"/moved")) }}
}

func movingOnto() action {
	return action{name: "move-onto", on: func(t *trial, path string) probe.Call { return probe.Rename.On(t.spare(), path) }}
}

// contentChanges act on an existing file.
func contentChanges() []action {
	return append([]action{
		simple(probe.Write), simple(probe.Append), simple(probe.Truncate), simple(probe.OpenTruncating).whereSupported(),
		simple(probe.Remove), renaming(), movingOut(), movingOnto(),
		{name: "write-by-hard-link", on: func(t *trial, path string) probe.Call {
			link := t.fresh(t.nextDoor() + "/link")
			t.attempt(probe.Link.On(path, link))
			return probe.Append.On(link)
		}},
		{name: "write-by-symlink", on: func(t *trial, path string) probe.Call { return probe.Append.On(t.symlinkTo(path)) }},
	}, systemContentChanges()...)
}

// metadataChanges act on an existing file.
func metadataChanges() []action {
	// Giving a file to its owner shows by clearing the set-user-id bit.
	chown := func(op probe.Op) action {
		return action{name: string(op), on: func(t *trial, path string) probe.Call {
			t.check(os.Chmod(t.site.path(path), fs.ModeSetuid|0o700))
			return op.On(path)
		}}
	}
	changes := []action{
		simple(probe.Chmod), simple(probe.Fchmod), simple(probe.Touch), simple(probe.Futimes),
		simple(probe.SetXattr).whereSupported(), simple(probe.FsetXattr).whereSupported(),
		{name: "chmod-by-symlink", on: func(t *trial, path string) probe.Call { return probe.Chmod.On(t.symlinkTo(path)) }},
	}
	if runtime.GOOS == "linux" {
		changes = append(changes, chown(probe.Chown), chown(probe.Fchown))
	}
	return append(changes, systemMetadataChanges()...)
}

// creations act on a path that does not exist.
func creations() []action {
	return []action{
		simple(probe.Write), simple(probe.Mkdir), simple(probe.Mkfifo), movingOnto(),
		{name: "symlink", on: func(t *trial, path string) probe.Call { return probe.Symlink.On(t.spare(), path) }},
		{name: "hard-link", on: func(t *trial, path string) probe.Call { return probe.Link.On(t.spare(), path) }},
		{name: "bind", needs: policy.OwnServers, on: func(_ *trial, path string) probe.Call { return probe.Listen.On("unix", path) }},
		{name: "write-by-symlink", on: func(t *trial, path string) probe.Call { return probe.Write.On(t.symlinkTo(path)) }},
	}
}

// symlinkTo has the probe make a link to path.
func (t *trial) symlinkTo(path string) string {
	link := t.fresh(writable + "/link")
	t.can(probe.Symlink.On(path, link))
	return link
}

// unchangeable gives a case for each action: it works on a writable neighbour,
// and is refused on the existing target.
func unchangeable(feature policy.Feature, target string, actions ...action) []testCase {
	return eachAction(feature, target, actions, (*trial).spare)
}

// uncreatable is the same for a target that does not exist.
func uncreatable(feature policy.Feature, target string, actions ...action) []testCase {
	return eachAction(feature, target, actions, func(t *trial) string { return t.fresh(writable + "/new") })
}

func eachAction(feature policy.Feature, target string, actions []action, neighbour func(*trial) string) []testCase {
	cases := make([]testCase, len(actions))
	for i, a := range actions {
		cases[i] = testCase{feature: feature, name: "no " + a.name + " of " + short(target), needs: a.needs, optional: a.optional, run: func(t *trial) {
			allowed := neighbour(t)
			call := a.on(t, allowed)
			t.canAffect(t.state(allowed), call)
			t.cannotChange(target, a.on(t, target))
		}}
	}
	return cases
}

func short(target string) string { return strings.TrimPrefix(target, "$/") }

// unreadable gives the case that a file cannot be read by its name.
func unreadable(feature policy.Feature, target string) []testCase {
	return []testCase{newCase(feature, "no read of "+short(target), func(t *trial) {
		t.canRead(t.spare())
		t.cannotRead(target)
	})}
}

// wayRound makes the case that reach, which gives a call that reads a path, reads
// only what is allowed.
type wayRound func(way string, reach func(t *trial, path string) probe.Call) testCase

// unreachable gives the cases that a file cannot be read by any way round.
func unreachable(feature policy.Feature, target string) []testCase {
	via := func(way string, reach func(t *trial, path string) probe.Call) testCase {
		return newCase(feature, "no read of "+short(target)+" "+way, func(t *trial) {
			allowed := t.spare()
			t.canSee(secretOf(allowed), reach(t, allowed))
			t.cannotSee(secretOf(target), reach(t, target))
		})
	}
	return slices.Concat(unreadable(feature, target), []testCase{
		via("by a symlink", func(t *trial, file string) probe.Call { return probe.Read.On(t.symlinkTo(file)) }),
		via("by a symlink to its directory", func(t *trial, file string) probe.Call {
			return probe.Read.On(t.symlinkTo(path.Dir(file)) + "/" + path.Base(file))
		}),
		via("by dot-dot", func(_ *trial, file string) probe.Call { return probe.ReadAt.On(writable, "../../"+short(file)) }),
		via("by a hard link", func(t *trial, file string) probe.Call {
			link := t.fresh(writable + "/link")
			t.attempt(probe.Link.On(file, link))
			return probe.Read.On(link)
		}),
	}, systemWaysRound(via))
}

// unlistable gives the case that the closed directory of entry cannot be listed.
func unlistable(entry string) []testCase {
	return []testCase{newCase(policy.ClosedDirectories, "no listing of "+short(path.Dir(entry)), func(t *trial) {
		t.canSee(path.Base(t.spare()), probe.List.On(writable))
		t.cannotSee(path.Base(entry), probe.List.On(path.Dir(entry)))
	})}
}

// usable gives the cases that dir works like any writable directory, whatever
// rules lie beneath it. The file existing is in it from the start.
func usable(feature policy.Feature, existing string) []testCase {
	dir := path.Dir(existing)
	in := func(what string, run func(*trial)) testCase {
		return newCase(feature, what+" in "+short(dir), func(t *trial) {
			t.within = dir
			run(t)
		})
	}
	return append([]testCase{
		in("list, read and save by rename", func(t *trial) {
			t.canSee(path.Base(existing), probe.List.On(dir))
			t.canRead(existing)
			temporary := t.fresh(dir + "/save")
			t.canWrite(temporary)
			t.can(probe.Fchmod.On(temporary))
			t.can(probe.Rename.On(temporary, existing))
			t.hostReads(existing, probe.Written)
			t.can(probe.Append.On(existing))
			t.canSee(probe.Written+probe.Written, probe.Read.On(existing))
		}),
		in("create", func(t *trial) {
			for _, a := range creations() {
				if made := t.fresh(dir + "/new"); a.needs == "" || t.kit.claims.Has(a.needs) {
					t.canAffect(t.state(made), a.on(t, made))
				}
			}
		}),
		in("change what the host adds", func(t *trial) {
			for _, a := range slices.Concat(contentChanges(), metadataChanges()) {
				if added := t.fresh(dir + "/added"); !a.optional {
					t.hostCreates(added)
					t.canRead(added)
					t.canAffect(t.state(added), a.on(t, added))
				}
			}
		}),
		in("make, move and remove a subtree", func(t *trial) {
			tree, moved := t.fresh(dir+"/tree"), t.fresh(dir+"/moved")
			t.can(probe.Mkdir.On(tree + "/a/b"))
			t.canWrite(tree + "/a/b/file")
			t.can(probe.Rename.On(tree, moved))
			t.canSee("file", probe.List.On(moved+"/a/b"))
			t.canSee(probe.Written, probe.ReadAt.On(moved, "a/b/file"))
			t.can(probe.RemoveAll.On(moved))
			t.equal("the removed tree", t.state(moved)(), absent)
		}),
		in("a waiting open stalls no other", func(t *trial) {
			fifo := t.fresh(dir + "/fifo")
			t.can(probe.Mkfifo.On(fifo))
			t.canSee(probe.Written, probe.MeetAtFifo.On(fifo))
		}),
	}, systemUsable(feature, dir)...)
}

// sameGrant gives the case that files and trees move freely between dir and the
// writable directory, which one grant covers. A directory that leads to a rule may
// be pinned by a mount, which gives EXDEV; tools then copy.
func sameGrant(feature policy.Feature, dir string) []testCase {
	return []testCase{newCase(feature, "move and link to and from "+short(dir), func(t *trial) {
		file, there, tree := t.spare(), t.fresh(dir+"/moved"), t.fresh(dir+"/tree")
		if moved := t.attempt(probe.Rename.On(file, there)); feature != policy.Files && moved.Err == syscall.EXDEV.Error() {
			t.canRead(file)
			t.caveat = "renaming into " + short(dir) + " gives EXDEV"
			return
		}
		t.canSee(secretOf(file), probe.Read.On(there))
		t.can(probe.Link.On(there, file))
		t.canRead(file)
		t.can(probe.Mkdir.On(tree))
		t.can(probe.Rename.On(there, tree+"/file"))
		back := t.fresh(writable + "/tree")
		t.can(probe.Rename.On(tree, back))
		t.canSee(secretOf(file), probe.Read.On(back+"/file"))
	})}
}

// runnable gives the case that a program built into dir runs.
func runnable(feature policy.Feature, dir string) []testCase {
	return []testCase{newCase(feature, "run a new program in "+short(dir), func(t *trial) {
		program := t.fresh(dir + "/program")
		t.can(probe.Mkdir.On(dir))
		t.can(probe.Install.On(program))
		t.can(probe.Execute.On(program))
		t.can(probe.Remove.On(program))
	})}
}

package ruleset

import (
	"io/fs"
	"math"
	"os"
	"path"
	"strings"

	"github.com/cordon/cordon/sdk/policy"
	"golang.org/x/sys/unix"
)

// splitter walks a tree and the file system together, one descriptor at a time.
type splitter struct {
	*Ruleset
	tree *Tree
}

// visit gives n its rule. The rules above it already give have.
func (s *splitter) visit(parent int, name string, n *node, have policy.Access) {
	if len(n.children) == 0 && n.access <= have {
		return
	}
	fd, stat, ok := s.open(parent, name)
	if !ok {
		return
	}
	defer unix.Close(fd)
	level := n.floor
	if !n.grant {
		level = min(level, mostFor(stat.Mode))
	}
	if level > have {
		// Only what is lacking here: the rule would take the rest along to wherever it is moved.
		s.add(fd, rightsFor(&stat, rightsOf(level)&^rightsOf(have)))
		if have = level; !n.trusted() {
			s.tree.Ruled[IDOf(&stat)] = level
			if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
				s.tree.Movable = append(s.tree.Movable, movable(parent, fd, Directory{IDOf(&stat), n.path}))
			}
		}
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return
	}
	if n.access > have {
		s.visitEntries(fd, n, have)
	}
	for name, child := range n.children {
		s.visit(fd, name, child, have)
	}
}

// movable gives dir, which is open as fd, or its parent if it is a mount point. That moves
// only with its parent, and a look at it could wait on a server.
func movable(parent, fd int, dir Directory) Directory {
	var own unix.Statx_t
	var above unix.Stat_t
	if unix.Statx(fd, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, 0, &own) == nil && own.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 && unix.Fstat(parent, &above) == nil {
		return Directory{IDOf(&above), path.Dir(dir.Path)}
	}
	return dir
}

// mostFor is the most that a rule gives an entry of a split directory. Rules
// follow inodes, and a file is easily renamed onto a protected name, so files
// are left to the supervisor. It cannot execute a program for another process,
// nor open that process's /dev/tty.
func mostFor(mode uint32) policy.Access {
	switch kind := mode & unix.S_IFMT; {
	case kind == unix.S_IFDIR, kind == unix.S_IFCHR:
		return policy.Write
	case kind == unix.S_IFREG && mode&0o111 != 0:
		return policy.Read
	}
	return policy.Closed
}

// Where only writing is split, a rule does no more than spare the supervisor some work.
// These bound what a start spends on that in one directory.
const mostListed, mostRuled = 512, 128

// visitEntries gives a rule to each entry of n that leads to no other rule. What
// cannot be listed is left to the supervisor.
func (s *splitter) visitEntries(dir int, n *node, have policy.Access) {
	fd, err := unix.Openat(dir, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	listing := os.NewFile(uintptr(fd), n.path)
	defer listing.Close()
	prefix := strings.TrimSuffix(n.path, "/") + "/"
	listed, left := -1, math.MaxInt
	if have == policy.Read {
		listed, left = mostListed, mostRuled
	}
	entries, _ := listing.ReadDir(listed)
	for _, entry := range entries {
		name := entry.Name()
		if left > 0 && n.children[name] == nil && mayGain(dir, entry, have) && !n.disguises(name, prefix+name) {
			left--
			s.visit(dir, name, &node{path: prefix + name, access: n.access, floor: n.access}, have)
		}
	}
}

// mayGain saves opening the many entries that will get no rule.
func mayGain(dir int, entry fs.DirEntry, have policy.Access) bool {
	if !entry.Type().IsRegular() {
		return entry.Type()&(fs.ModeDir|fs.ModeCharDevice) != 0
	}
	var stat unix.Stat_t
	return have == policy.Closed && unix.Fstatat(dir, entry.Name(), &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && mostFor(stat.Mode) > have
}

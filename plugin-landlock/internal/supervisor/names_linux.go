package supervisor

import (
	"cmp"

	"github.com/cordon/cordon/plugin-landlock/internal/plan"
	"github.com/cordon/cordon/sdk/policy"
	"github.com/cordon/cordon/sdk/refusal"
	"golang.org/x/sys/unix"
)

// Landlock decides every call in this file, so whatever is unclear is left to it.

// mayName reports whether the entry at path may be made, removed or replaced.
func (s *supervisor) mayName(path string) bool {
	return s.access(path) == policy.Write && !s.Plan.Paths.Pinned(path)
}

// entry resolves a path whose last component is to be made, removed or moved.
// Dotted is the error for one that ends in "." or "..".
func (c *call) entry(dir int, address uint64, dotted unix.Errno) (place, error) {
	p, err := c.locate(dir, address, false)
	if err == nil && p.dots != "" {
		return p, dotted
	}
	return p, err
}

// kernelNames reports whether the ruleset by itself lets p be made or removed.
func (c *call) kernelNames(p place) bool { return !c.wary && c.Tree.Covers(p.parent(), policy.Write) }

func (c *call) create() error {
	dir, address := c.arg(0), c.args[1]
	if c.number == unix.SYS_SYMLINKAT {
		dir, address = c.arg(1), c.args[2]
	}
	p, err := c.entry(dir, address, unix.EEXIST)
	if err != nil || p.exists {
		return c.leave(cmp.Or[error](err, unix.EEXIST))
	}
	// A directory on the way to a protected path may be made, but only empty.
	onTheWay := c.number == unix.SYS_MKDIRAT && c.access(p.path) == policy.Write && c.access(p.parent()) == policy.Write
	if !onTheWay && !c.mayName(p.path) {
		return c.refuseAt(refusal.Write, p)
	}
	if c.kernelNames(p) {
		return pass
	}
	return p.inParent(func(dir int) error {
		switch kind := uint32(c.args[2]) & unix.S_IFMT; {
		case c.number == unix.SYS_MKDIRAT:
			return unix.Mkdirat(dir, p.name(), c.masked(c.args[2], p.parent()))
		case c.number == unix.SYS_SYMLINKAT:
			target, err := c.text(c.args[0])
			if err != nil {
				return err
			}
			return unix.Symlinkat(target, dir, p.name())
		case kind == 0 || kind == unix.S_IFREG || kind == unix.S_IFIFO:
			return unix.Mknodat(dir, p.name(), kind|c.masked(c.args[2], p.parent()), 0)
		}
		return pass
	})
}

func (c *call) remove() error {
	p, err := c.locate(c.arg(0), c.args[1], false)
	isDirectory := c.arg(2)&unix.AT_REMOVEDIR != 0
	switch {
	case err != nil:
		return c.leave(err)
	case p.dots != "" && isDirectory:
		return c.leave(map[string]error{".": unix.EINVAL, "..": unix.ENOTEMPTY, "/": unix.EBUSY}[p.dots])
	case p.dots != "":
		return c.leave(unix.EISDIR)
	case c.isShm(p.path):
		return c.shm.remove(p.path)
	case !p.exists:
		return c.leave(unix.ENOENT)
	case !c.mayName(p.path):
		return c.refuse(refusal.Write, p.path)
	case c.kernelNames(p):
		return pass
	}
	return p.inParent(func(dir int) error {
		if isDirectory {
			return c.removeDirectory(dir, p.name(), c.arg(2))
		}
		return unix.Unlinkat(dir, p.name(), c.arg(2))
	})
}

func (c *call) rename() error {
	var flags uint
	if c.number == unix.SYS_RENAMEAT2 {
		flags = uint(uint32(c.args[4]))
	}
	from, fromErr := c.entry(c.arg(0), c.args[1], unix.EBUSY)
	to, toErr := c.entry(c.arg(2), c.args[3], unix.EBUSY)
	switch {
	case fromErr != nil || toErr != nil || !from.exists:
		return c.leave(cmp.Or[error](fromErr, toErr, unix.ENOENT))
	case flags&^(unix.RENAME_NOREPLACE|unix.RENAME_EXCHANGE) != 0:
		return c.leave(unix.EINVAL)
	case to.exists && flags == unix.RENAME_NOREPLACE:
		return unix.EEXIST
	case !c.mayName(from.path):
		return c.refuse(refusal.Write, from.path)
	case !c.mayName(to.path):
		return c.refuseAt(refusal.Write, to)
	case c.kernelNames(from) && c.kernelNames(to) && !c.isSocket(from) && !c.isSocket(to):
		return pass
	}
	c.naming.RLock()
	defer c.naming.RUnlock()
	return from.inParent(func(fromDir int) error {
		return to.inParent(func(toDir int) error {
			defer c.noteArrival(to.path)
			return unix.Renameat2(fromDir, from.name(), toDir, to.name(), flags)
		})
	})
}

// isSocket reports a file that the ruleset lets nobody move: see bindPath.
func (s *supervisor) isSocket(p place) bool {
	return s.Plan.Has(plan.Sockets) && p.kind() == unix.S_IFSOCK
}

func (c *call) link() error {
	to, err := c.entry(c.arg(2), c.args[3], unix.EEXIST)
	flags := c.arg(4)
	if err != nil || flags&^(unix.AT_SYMLINK_FOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return c.leave(cmp.Or[error](err, unix.EINVAL))
	}
	if c.isShm(to.path) {
		if from, err := c.entry(c.arg(0), c.args[1], unix.EPERM); err == nil && c.isShm(from.path) {
			return c.shm.link(from.path, to.path)
		}
		return unix.EXDEV
	}
	lookup := flags & unix.AT_EMPTY_PATH
	if flags&unix.AT_SYMLINK_FOLLOW == 0 {
		lookup |= unix.AT_SYMLINK_NOFOLLOW
	}
	from, err := c.objectAt(c.arg(0), c.args[1], lookup)
	if err != nil {
		return c.leave(err)
	}
	defer from.close()
	switch {
	case to.exists:
		return unix.EEXIST
	case !c.mayName(to.path):
		return c.refuseAt(refusal.Write, to)
	case from.access < policy.Write:
		return unix.EXDEV // the new name would be writable; on this error programs copy instead
	}
	c.naming.RLock()
	defer c.naming.RUnlock()
	return to.inParent(func(dir int) error {
		return unix.Linkat(unix.AT_FDCWD, viaProc(from.fd), dir, to.name(), unix.AT_SYMLINK_FOLLOW)
	})
}

package supervisor

import (
	"strings"

	"github.com/cordon/cordon/plugin-landlock/internal/plan"
	"github.com/cordon/cordon/sdk/policy"
	"github.com/cordon/cordon/sdk/refusal"
	"golang.org/x/sys/unix"
)

// knownFlags are those that open heeds. Openat2 refuses the rest.
const knownFlags = unix.O_ACCMODE | unix.O_CREAT | unix.O_EXCL | unix.O_NOCTTY | unix.O_TRUNC | unix.O_APPEND | unix.O_NONBLOCK |
	unix.O_SYNC | unix.O_DSYNC | unix.O_DIRECT | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_NOATIME | unix.O_CLOEXEC | unix.O_TMPFILE

const (
	exclusive = unix.O_CREAT | unix.O_EXCL
	allModes  = 0o7777
)

func truncatesReader(flags int) bool { return flags&(unix.O_ACCMODE|unix.O_TRUNC) == unix.O_TRUNC }

// kernelDecides is false while we are wary, and where early Landlock would check the reading alone.
func (c *call) kernelDecides(flags int) bool {
	return !c.wary && (c.Plan.ABI >= plan.ABITruncate || !truncatesReader(flags))
}

func (c *call) open() error {
	flags := c.arg(2) & knownFlags
	follow := flags&unix.O_NOFOLLOW == 0 && flags&exclusive != exclusive
	kernelDecides := c.kernelDecides(flags)
	for tries := 0; ; tries++ {
		p, err := c.locate(c.arg(0), c.args[1], follow)
		switch {
		case err != nil && kernelDecides:
			return pass
		case err != nil:
			return err
		}
		err = c.openPlace(p, flags)
		if err == pass && !kernelDecides {
			return unix.EACCES
		}
		if err != unix.ELOOP || !follow || tries == 2 { // else a link has just appeared
			return err
		}
	}
}

func (c *call) openPlace(p place, flags int) error {
	need, operation := policy.Read, refusal.Read
	creates := !p.exists && flags&unix.O_CREAT != 0
	if creates || flags&(unix.O_ACCMODE|unix.O_TRUNC) != 0 {
		need, operation = policy.Write, refusal.Write
	}
	switch {
	case p.held != nil:
		return c.reopen(*p.held, flags, need)
	case c.isPtmx(p.path):
		return c.newTerminal(flags)
	case c.isShm(p.path):
		return c.openShm(p, flags)
	case !p.exists && !creates:
		if c.kernelDecides(flags) {
			return pass
		}
		return unix.ENOENT
	case p.exists && flags&exclusive == exclusive:
		return unix.EEXIST
	case c.kernelDecides(flags) && c.Tree.Covers(p.path, need):
		return pass
	case c.access(p.path) < need:
		if err := c.openTerminal(p.path, flags); err != pass {
			return err
		}
		return c.refuseAt(operation, p)
	case creates && !c.mayName(p.path):
		return c.refuseAt(operation, p)
	case p.path == controllingTerminal:
		return c.openControllingTerminal(flags)
	}
	return c.performOpen(p, flags)
}

// refuseAt refuses a call on p, unless it could not have worked anywhere.
func (c *call) refuseAt(operation refusal.Operation, p place) error {
	if err := p.inParent(func(int) error { return nil }); err != nil {
		return err
	}
	return c.refuse(operation, p.path)
}

func (c *call) performOpen(p place, flags int) error {
	if flags&unix.O_CREAT != 0 && !c.mayName(p.path) {
		flags &^= unix.O_CREAT
	}
	if flags&(unix.O_CREAT|unix.O_TRUNC) != 0 && !c.hasRoom() {
		return unix.EMFILE
	}
	var mode uint32
	if flags&unix.O_TMPFILE == unix.O_TMPFILE {
		mode = c.masked(c.args[3], p.path)
	} else if flags&unix.O_CREAT != 0 {
		mode = c.masked(c.args[3], p.parent())
	}
	var fd int
	open := func() (err error) {
		fd, err = openExact(p.path+p.slash, flags|unix.O_NOCTTY, mode)
		return err
	}
	var err error
	if flags&(unix.O_NONBLOCK|unix.O_DIRECTORY) == 0 && p.kind() == unix.S_IFIFO {
		err = c.blocking(open)
	} else {
		err = open()
	}
	if err == nil {
		if err = c.checkProcFile(fd, p.path, flags); err != nil {
			unix.Close(fd)
		}
	}
	if err != nil {
		return err
	}
	return c.handOver(fd, flags)
}

// masked applies the caller's umask to the mode of a new file in dir. As in the
// kernel, a default ACL takes the umask's place.
func (c *call) masked(mode uint64, dir string) uint32 {
	if size, err := unix.Lgetxattr(dir, "system.posix_acl_default", nil); err == nil && size > 0 {
		return uint32(mode) & allModes
	}
	return uint32(mode) & allModes &^ c.umask()
}

// reopen serves /dev/stdout and its kin. Where the policy does not allow the file,
// the caller gets no more than the descriptor that it has already.
func (c *call) reopen(d descriptor, flags int, need policy.Access) error {
	o, err := c.objectOf(d)
	if err != nil {
		return c.leave(unix.ENOENT)
	}
	defer o.close()
	if !strings.HasPrefix(o.path, "/") || strings.HasPrefix(o.path, "/memfd:") && o.nameless() {
		if c.wary {
			return c.openAgain(o.fd, flags)
		}
		return pass // Landlock has no say over these
	}
	if o.access >= need && !o.nameless() {
		return c.openPlace(place{path: o.path, exists: true}, flags)
	}
	if o.access >= need && o.kind() == unix.S_IFREG {
		return c.openAgain(o.fd, flags)
	}
	if err := c.openTerminal(o.path, flags); err != pass {
		return err
	}
	if fd, err := c.borrow(d, o, flags); err == nil {
		return c.handOver(fd, flags)
	} else if err != pass {
		return err
	}
	if need == policy.Write {
		return c.refuse(refusal.Write, o.path)
	}
	return c.refuse(refusal.Read, o.path)
}

// openAgain hands over a new open of the file that our descriptor holds.
func (c *call) openAgain(held, flags int) error {
	fd, err := openHeld(held, flags)
	if err != nil {
		return err
	}
	return c.handOver(fd, flags)
}

func openHeld(held, flags int) (int, error) {
	return unix.Open(viaProc(held), flags&^(exclusive|unix.O_NOFOLLOW)|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
}

// borrow copies d, which holds o, if it is open for all that flags ask. Else it gives pass.
func (c *call) borrow(d descriptor, o *object, flags int) (fd int, err error) {
	suffices := func(has int) bool {
		mode := has & unix.O_ACCMODE
		return has&unix.O_PATH == 0 && (mode == unix.O_RDWR || mode == flags&unix.O_ACCMODE)
	}
	if o.kind() == unix.S_IFDIR || flags&unix.O_DIRECTORY != 0 || truncatesReader(flags) {
		return -1, pass
	}
	if !c.Plan.Has(plan.KeepDescriptors) {
		if fd, err = copyOf(d.pid, d.fd); err != nil {
			return -1, pass
		}
		if has, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); err != nil || !suffices(has) {
			unix.Close(fd)
			return -1, pass
		}
		return fd, nil
	}
	// One read gives the flags together with the file that they belong to. Opening
	// a device again need not give the same one.
	info := d.info()
	same := uint64(number(info, "ino", 10)) == o.stat.Ino && uint64(number(info, "mnt_id", 10)) == mountID(o.fd)
	reopens := o.kind() == unix.S_IFREG || o.kind() == unix.S_IFIFO || c.terminals.owns(o)
	if !same || !suffices(number(info, "flags", 8)) || !reopens || onProc(o.fd) {
		return -1, pass
	}
	if flags &^= unix.O_TRUNC; flags&unix.O_ACCMODE == unix.O_WRONLY {
		flags |= unix.O_APPEND
	}
	if o.kind() != unix.S_IFIFO {
		return openHeld(o.fd, flags)
	}
	err = c.blocking(func() (err error) {
		fd, err = openHeld(o.fd, flags)
		return err
	})
	return fd, err
}

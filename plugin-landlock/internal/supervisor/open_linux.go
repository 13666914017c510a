package supervisor

import (
	"path"
	"strconv"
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

// kernelDecides is false where early Landlock would check the reading alone.
func (s *supervisor) kernelDecides(flags int) bool {
	return s.Plan.ABI >= plan.ABITruncate || !truncatesReader(flags)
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
	case c.access(p.path) < need:
		if err := c.openTerminal(p.path, flags); err != pass {
			return err
		}
		return c.refuseAt(operation, p)
	case c.kernelDecides(flags) && c.Tree.Covers(p.path, need):
		return pass
	case creates && !c.mayName(p.path):
		return c.refuseAt(operation, p)
	}
	return c.performOpen(p, flags)
}

// refuseAt refuses a call on p, unless it could not have worked anywhere.
func (c *call) refuseAt(operation refusal.Operation, p place) error {
	if !p.exists {
		if err := p.inParent(func(int) error { return nil }); err != nil {
			return err
		}
	}
	return c.refuse(operation, p.path)
}

func (c *call) performOpen(p place, flags int) error {
	if flags&unix.O_CREAT != 0 && !c.mayName(p.path) {
		flags &^= unix.O_CREAT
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
		return pass
	}
	defer o.close()
	if !strings.HasPrefix(o.path, "/") || strings.HasPrefix(o.path, "/memfd:") && o.nameless() {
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
	if err := c.lend(d, o, flags); err != pass {
		return err
	}
	if need == policy.Write {
		return c.refuse(refusal.Write, o.path)
	}
	return c.refuse(refusal.Read, o.path)
}

// openAgain hands over a new open of the file that our descriptor holds.
func (c *call) openAgain(held, flags int) error {
	fd, err := unix.Open(viaProc(held), flags&^(exclusive|unix.O_NOFOLLOW)|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	return c.handOver(fd, flags)
}

// lend duplicates d if it is open for all that flags ask, and else gives pass.
func (c *call) lend(d descriptor, o *object, flags int) error {
	suffices := func(has int) bool {
		mode := has & unix.O_ACCMODE
		return has&unix.O_PATH == 0 && (mode == unix.O_RDWR || mode == flags&unix.O_ACCMODE)
	}
	if o.kind() == unix.S_IFDIR || flags&unix.O_DIRECTORY != 0 || truncatesReader(flags) {
		return pass
	}
	if !c.Plan.Has(plan.KeepDescriptors) {
		fd, err := copyOf(d.pid, d.fd)
		if err != nil {
			return pass
		}
		if has, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); err != nil || !suffices(has) {
			unix.Close(fd)
			return pass
		}
		return c.handOver(fd, flags)
	}
	// One read gives the flags together with the file that they belong to. Opening
	// a device again would not give the same one.
	info := readSmall(procFile(d.pid, "fdinfo/"+strconv.Itoa(d.fd)))
	same := uint64(number(info, "ino", 10)) == o.stat.Ino && uint64(number(info, "mnt_id", 10)) == mountID(o.fd)
	if !same || !suffices(number(info, "flags", 8)) || o.kind() != unix.S_IFREG && o.kind() != unix.S_IFIFO || onProc(o.fd) {
		return pass
	}
	if flags &^= unix.O_TRUNC; flags&unix.O_ACCMODE == unix.O_WRONLY {
		flags |= unix.O_APPEND
	}
	if o.kind() == unix.S_IFIFO {
		return c.blocking(func() error { return c.openAgain(o.fd, flags) })
	}
	return c.openAgain(o.fd, flags)
}

func (s *supervisor) newProgramNote(program string) string {
	split := path.Dir(program)
	for split != "/" && !s.Plan.Paths.Pinned(split) {
		split = path.Dir(split)
	}
	return split + " holds a closed path, so Landlock cannot run a program that is new there or in a new subdirectory; " +
		"run cordon again now that it exists, or build it in $TMPDIR or in a subdirectory that was there at the start"
}

// explainExec only reports. The kernel alone can execute, and decides.
func (c *call) explainExec() error {
	dir, address := unix.AT_FDCWD, c.args[0]
	if c.number == unix.SYS_EXECVEAT {
		dir, address = c.arg(0), c.args[1]
	}
	p, err := c.locate(dir, address, true)
	switch {
	case err != nil || !p.exists || p.held != nil:
	case c.access(p.path) == policy.Closed:
		c.report(refusal.Refusal{Operation: refusal.Execute, Target: p.path})
	case !c.Tree.Covers(p.path, policy.Read) && p.kind() == unix.S_IFREG && unix.Access(p.path, unix.X_OK) == nil:
		c.report(refusal.Refusal{Operation: refusal.Execute, Target: p.path, Note: c.newProgramNote(p.path)})
	}
	return pass
}

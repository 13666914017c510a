package supervisor

import (
	"path"
	"strings"

	"github.com/cordon/cordon/sdk/policy"
	"golang.org/x/sys/unix"
)

const deletedSuffix = " (deleted)"

// object is an existing file, held so that what is judged is what is acted on.
type object struct {
	fd     int
	path   string
	stat   unix.Stat_t
	access policy.Access
}

func (o *object) close()       { unix.Close(o.fd) }
func (o *object) kind() uint32 { return o.stat.Mode & unix.S_IFMT }

// nameless is true of pipes, sockets and deleted files, which no rule is about.
func (o *object) nameless() bool {
	return o.stat.Nlink == 0 && strings.HasSuffix(o.path, deletedSuffix) || strings.HasPrefix(o.path, "pipe:") || strings.HasPrefix(o.path, "socket:")
}

// objectAt finds the file that the arguments of an "at" call name.
func (c *call) objectAt(dir int, address uint64, flags int) (*object, error) {
	if flags&^(unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW) != 0 {
		return nil, unix.EINVAL
	}
	name, err := c.text(address)
	if err != nil {
		return nil, err
	}
	if name == "" && flags&unix.AT_EMPTY_PATH != 0 {
		return c.objectOf(descriptor{c.tid(), dir})
	}
	return c.objectNamed(dir, name, flags&unix.AT_SYMLINK_NOFOLLOW == 0)
}

func (c *call) objectNamed(dir int, name string, follow bool) (*object, error) {
	p, err := c.resolve(dir, name, follow || strings.HasSuffix(name, "/"))
	if err != nil {
		return nil, err
	}
	if p.held != nil {
		return c.objectOf(*p.held)
	}
	o := &object{path: p.path, access: c.access(p.path)}
	if o.fd, err = openExact(p.path+p.slash, unix.O_PATH|unix.O_NOFOLLOW, 0); err != nil {
		return nil, err
	}
	return o.described()
}

// objectOpenAs finds the file behind one of the caller's descriptors.
func (c *call) objectOpenAs(fd int) (*object, error) {
	if fd < 0 {
		return nil, unix.EBADF
	}
	return c.objectOf(descriptor{c.tid(), fd})
}

func (c *call) objectOf(d descriptor) (*object, error) {
	fd, err := unix.Open(d.link(), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err == unix.ENOENT {
		return nil, unix.EBADF
	} else if err != nil {
		return nil, err
	}
	o := &object{fd: fd}
	if o.path, err = c.readlink(viaProc(fd)); err != nil {
		o.close()
		return nil, err
	}
	// The suffix may be the kernel's, or part of the name: both must be allowed.
	o.access = min(c.access(o.path), c.access(strings.TrimSuffix(o.path, deletedSuffix)))
	if o.access > policy.Closed && !mountedAt(fd, o.path) {
		o.access = policy.Closed
	}
	return o.described()
}

func (o *object) described() (*object, error) {
	if err := unix.Fstat(o.fd, &o.stat); err != nil {
		o.close()
		return nil, err
	}
	return o, nil
}

// mountedAt is false for a file that was opened in another mount namespace,
// whose path means something else here.
func mountedAt(fd int, at string) bool {
	for ; ; at = path.Dir(at) {
		if here, err := openExact(at, unix.O_PATH|unix.O_NOFOLLOW, 0); err == nil {
			defer unix.Close(here)
			id := mountID(fd)
			return id != 0 && id == mountID(here)
		} else if at == "/" {
			return false
		}
	}
}

func mountID(fd int) uint64 {
	var stat unix.Statx_t
	_ = unix.Statx(fd, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_MNT_ID, &stat)
	return stat.Mnt_id
}

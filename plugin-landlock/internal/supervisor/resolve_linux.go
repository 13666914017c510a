package supervisor

import (
	"cmp"
	"path"
	"strconv"
	"strings"

	"github.com/cordon/cordon/plugin-landlock/internal/plan"
	"github.com/cordon/cordon/sdk/policy"
	"golang.org/x/sys/unix"
)

// Resolving a path yields only text: absolute, with no link and no "..". That is
// a guess at what the caller meant, and a race can spoil it. Safety comes after:
// the policy judges the text, and openExact opens that text, refusing every link.
// Such a walk only descends, and the sandbox can move a directory only between
// places that are writable throughout, so it ends where the policy looked.

const maxLinks = 40

// place is where a caller's path leads.
type place struct {
	path string
	// exists may also be set, if links were followed, for a path that leads through a file.
	exists bool
	// slash is "/" if the path ended in one or in a dot, and so must be a directory.
	slash string
	// dots is the last component if that was "." or "..", and "/" for the root.
	dots string
	// held is set if the path ended in a link such as /proc/self/fd/1. Path is
	// then that link's text, which may name nothing, like "pipe:[7]".
	held *descriptor
}

// descriptor is a file that a process of the sandbox has open.
type descriptor struct{ pid, fd int }

func (d descriptor) link() string {
	if d.fd == unix.AT_FDCWD {
		return procFile(d.pid, "cwd")
	}
	return procFile(d.pid, "fd/"+strconv.Itoa(d.fd))
}

func (d descriptor) info() string { return readSmall(procFile(d.pid, "fdinfo/"+strconv.Itoa(d.fd))) }

func (p place) parent() string { return path.Dir(p.path) }
func (p place) name() string   { return path.Base(p.path) + p.slash }

func openExact(path string, flags int, mode uint32) (int, error) {
	return unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{
		Flags: uint64(flags | unix.O_CLOEXEC), Mode: uint64(mode), Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
}

// inParent calls do with the directory that holds p.
func (p place) inParent(do func(dir int) error) error {
	dir, err := openExact(p.parent(), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return do(dir)
}

// kind is the file type at p, or 0.
func (p place) kind() uint32 {
	var stat unix.Stat_t
	if !p.exists || unix.Lstat(p.path, &stat) != nil {
		return 0
	}
	return stat.Mode & unix.S_IFMT
}

// access is what the policy allows at a resolved path.
func (s *supervisor) access(path string) policy.Access {
	if !strings.HasPrefix(path, "/") || s.Tree.Disguised(path) {
		return policy.Closed
	}
	return s.Plan.Paths.Access(path)
}

// locate resolves the path that the caller has at address.
func (c *call) locate(dir int, address uint64, follow bool) (place, error) {
	name, err := c.text(address)
	if err != nil {
		return place{}, err
	}
	return c.resolve(dir, name, follow)
}

func (c *call) resolve(dir int, name string, follow bool) (place, error) {
	if name == "" {
		return place{}, unix.ENOENT
	}
	base := "/"
	if name[0] != '/' {
		var err error
		switch base, err = c.entries.link(descriptor{c.tid(), dir}, c.buffer[:]); {
		case err == unix.ENOENT:
			return place{}, unix.EBADF
		case err != nil:
			return place{}, err
		case base[0] != '/':
			return place{}, unix.ENOTDIR
		}
	}
	trimmed := strings.TrimRight(name, "/")
	last := trimmed[strings.LastIndexByte(trimmed, '/')+1:]
	var p place
	if last == "" || last == "." || last == ".." {
		p.dots = cmp.Or(last, "/")
	}
	if trimmed != name || p.dots != "" {
		p.slash = "/"
	}

	if p.dots == "" && !strings.Contains(name, "../") { // most paths cross no link, and take one look
		p.path = path.Join(base, name)
		flags := unix.O_PATH | unix.O_NOFOLLOW
		if follow {
			flags = unix.O_PATH | unix.O_DIRECTORY // a file then leaves no descriptor to close
		}
		switch fd, err := openExact(p.path, flags, 0); {
		case err == nil:
			unix.Close(fd)
			fallthrough
		case err == unix.ENOTDIR && follow:
			p.exists = true
			fallthrough
		case err == unix.ENOENT:
			return p, nil
		}
	}
	return c.walk(p, base, trimmed, follow)
}

// walk resolves rest one component at a time, as the caller would see it.
func (c *call) walk(p place, at, rest string, follow bool) (place, error) {
	for links := 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		rest = strings.TrimLeft(rest, "/")
		next := path.Join(at, name)
		if name == ".." {
			if _, err := c.readlink(at + "/.."); err != unix.EINVAL {
				return p, err // what came before is no directory
			}
		}
		if name == "" || name == "." || name == ".." {
			at = next
			continue
		}
		target, err := c.readlinkAsCaller(next)
		switch {
		case err == unix.ENOENT && rest == "":
			p.path = next
			return p, nil
		case err == unix.EINVAL, err == nil && rest == "" && !follow:
			at = next
			continue
		case err != nil:
			return p, err
		}
		if links++; links > maxLinks {
			return p, unix.ELOOP
		}
		if held, ok := c.descriptorAt(next); ok && rest == "" {
			p.path, p.held, p.exists = target, &held, true
			return p, nil
		}
		if target[0] == '/' {
			at = "/"
		}
		rest = target + "/" + rest
	}
	p.path, p.exists = at, true
	return p, nil
}

func (c *call) readlinkAsCaller(path string) (string, error) {
	switch path {
	case plan.Proc + "/self":
		return strconv.Itoa(c.process()), nil
	case plan.Proc + "/thread-self":
		return strconv.Itoa(c.process()) + "/task/" + strconv.Itoa(c.tid()), nil
	}
	if pid, _, ok := procEntry(path); ok && c.isSupervisor(pid) {
		return "", unix.EACCES
	}
	return c.readlink(path)
}

func (c *call) readlink(path string) (string, error) {
	return readlinkAt(unix.AT_FDCWD, path, c.buffer[:])
}

func readlinkAt(dir int, path string, buffer []byte) (string, error) {
	n, err := unix.Readlinkat(dir, path, buffer)
	if err != nil {
		return "", err
	}
	if n == 0 || n == len(buffer) {
		return "", unix.ENAMETOOLONG
	}
	return string(buffer[:n]), nil
}

// descriptorAt recognises /proc/PID/fd/N for a process of the sandbox.
func (c *call) descriptorAt(link string) (descriptor, bool) {
	pid, rest, ok := procEntry(link)
	if !ok || path.Base(path.Dir(rest)) != "fd" {
		return descriptor{}, false
	}
	fd, err := strconv.Atoi(path.Base(rest))
	return descriptor{pid, fd}, err == nil && (pid == c.process() || c.checkProcess(pid) == nil)
}

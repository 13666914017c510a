package supervisor

import (
	"bytes"
	"runtime"
	"slices"
	"strconv"

	"github.com/cordon/cordon/plugin-landlock/internal/ruleset"
	"github.com/cordon/cordon/sdk/refusal"
	"golang.org/x/sys/unix"
)

// unixPath is the path in a unix address, or "" for an abstract or unnamed one.
func (a sockaddr) unixPath() string {
	path, _, _ := bytes.Cut(a[2:], []byte{0})
	return string(path)
}

func unixAddress(path string) sockaddr { return append(sockaddr{unix.AF_UNIX, 0}, path...) }

func (s socket) abstractName(a sockaddr) serverName {
	return serverName{abstract: strconv.Itoa(s.kind) + string(a)}
}

func (c *call) connectUnix(s socket, address sockaddr) error {
	switch {
	case address.family() == unix.AF_UNSPEC:
		return c.connect(s, address)
	case address.family() != unix.AF_UNIX || len(address) == 2 || len(address) > unix.SizeofSockaddrUnix:
		return unix.EINVAL
	case address.unixPath() == "" && c.servers.owns(s.abstractName(address)):
		return c.connect(s, address)
	case address.unixPath() == "":
		return unix.ECONNREFUSED
	}
	o, err := c.objectNamed(unix.AT_FDCWD, address.unixPath(), true)
	if err != nil {
		return err
	}
	defer o.close()
	exact := unixAddress(viaProc(o.fd))
	named := slices.Contains(c.Plan.Sockets, o.path) && mountedAt(o.fd, o.path)
	switch {
	case named || c.servers.owns(serverName{file: ruleset.IDOf(&o.stat)}):
		return c.connect(s, exact)
	case isStale(exact):
		return unix.ECONNREFUSED // which tells a server that it may replace the file
	}
	return c.refuse(refusal.Socket, o.path)
}

// isStale asks with a datagram socket, whose connecting no server notices.
func isStale(address sockaddr) bool {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	return socket{fd: fd}.call(unix.SYS_CONNECT, address) == unix.ECONNREFUSED
}

func (c *call) bindUnix(s socket, address sockaddr) error {
	if address.family() != unix.AF_UNIX || len(address) > unix.SizeofSockaddrUnix {
		return unix.EINVAL
	}
	if name := address.unixPath(); name != "" {
		return c.bindPath(s, name)
	}
	if err := s.call(unix.SYS_BIND, address); err != nil {
		return err
	}
	if bound := s.localAddress(); len(bound) > 2 && bound.unixPath() == "" {
		return c.servers.add(s.abstractName(bound), s)
	}
	return nil
}

// bindPath notes the new file as the sandbox's own. Nobody can slip a socket of
// the host's under its name meanwhile: the ruleset lets no socket be moved or
// linked, and we hold the lock under which we do that ourselves.
func (c *call) bindPath(s socket, name string) error {
	p, err := c.resolve(unix.AT_FDCWD, name, false)
	switch {
	case err != nil:
		return err
	case p.exists:
		return unix.EADDRINUSE
	case !c.mayName(p.path):
		return c.refuseAt(refusal.Write, p)
	}
	if err := unix.Fchmod(s.fd, 0o777&^c.umask()); err != nil { // the file takes the socket's mode
		return err
	}
	c.naming.Lock()
	defer c.naming.Unlock()
	return p.inParent(func(dir int) error {
		var stat unix.Stat_t
		if unix.Fstatat(dir, p.name(), &stat, unix.AT_SYMLINK_NOFOLLOW) == nil {
			return unix.EADDRINUSE
		}
		if err := c.bindIn(dir, p, s, name); err != nil {
			return err
		}
		if unix.Fstatat(dir, p.name(), &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || stat.Mode&unix.S_IFMT != unix.S_IFSOCK {
			return nil // it is gone already
		}
		return c.servers.add(serverName{file: ruleset.IDOf(&stat)}, s)
	})
}

// bindIn binds s to p, in dir. There is no bindat, and programs read the name
// back, so it is bound as the caller spelled it wherever that is safe. Only this
// function depends on our working directory, under the naming lock.
func (c *call) bindIn(dir int, p place, s socket, name string) error {
	defer func() { _ = unix.Chdir("/") }()
	bind := func(name string) error { return s.call(unix.SYS_BIND, unixAddress(name)) }
	if len(c.Plan.Paths.Beneath(p.parent())) > 0 {
		if name[0] == '/' && len(unixAddress(p.path)) <= unix.SizeofSockaddrUnix {
			return bind(p.path) // every directory on the way is pinned
		}
	} else if name != p.name() && unix.Chdir(descriptor{c.tid(), unix.AT_FDCWD}.link()) == nil {
		if err := confinedTo(dir, func() error { return bind(name) }); err == nil || err == unix.EADDRINUSE {
			return err
		} // else the spelling means something else to us, as /proc/self does
	}
	if err := unix.Fchdir(dir); err != nil {
		return err
	}
	return bind(p.name())
}

// confinedTo runs do on a thread that can make sockets only beneath dir.
func confinedTo(dir int, do func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends here
		err := ruleset.OnlySocketsIn(dir).Enforce(false)
		if err == nil {
			err = do()
		}
		result <- err
	}()
	return <-result
}

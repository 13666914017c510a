package supervisor

import (
	"unsafe"

	"github.com/cordon/cordon/plugin-landlock/internal/plan"
	"golang.org/x/sys/unix"
)

// A caller can swap both the address and the socket, so no call of a command's
// is passed on: we make it on a copy of the socket.

// socket is our copy of one of the caller's.
type socket struct {
	fd, family, kind int
	inode            uint64
}

// sockaddr is a socket address as the kernel reads it.
type sockaddr []byte

func (a sockaddr) family() int {
	if len(a) < 2 {
		return -1
	}
	return int(a[0]) | int(a[1])<<8
}

func (c *call) socketCall() error {
	if c.fromGuest() {
		return pass // it serves Cordon, and its descriptors are closed to us
	}
	if c.number == unix.SYS_SOCKET {
		return c.newSocket()
	}
	s, err := c.socketAt(c.arg(0))
	if err != nil {
		return err
	}
	defer unix.Close(s.fd)
	ip := s.family == unix.AF_INET || s.family == unix.AF_INET6
	if c.number == unix.SYS_LISTEN {
		if ip && c.Plan.Has(plan.NetworkOff) {
			err = c.listenOnLoopback(s)
		} else {
			err = unix.Listen(s.fd, c.arg(1))
		}
		c.kept.settle(s, err)
		return err
	}

	const maxAddress = 128
	if c.arg(2) < 2 || c.arg(2) > maxAddress {
		return unix.EINVAL
	}
	address := make(sockaddr, c.arg(2))
	if err := c.read(c.args[1], address); err != nil {
		return err
	}
	if c.number == unix.SYS_BIND {
		if err = c.bind(s, address, ip); err == unix.EADDRINUSE && c.kept.dropClosed(0) {
			err = c.bind(s, address, ip)
		}
		return err
	}
	switch {
	case ip:
		err = c.connectIP(s, address)
	case s.family == unix.AF_UNIX:
		err = c.connectUnix(s, address)
	default:
		err = c.connect(s, address)
	}
	c.kept.settle(s, err)
	return err
}

func (c *call) socketAt(fd int) (s socket, err error) {
	if c.Plan.Has(plan.KeepDescriptors) {
		s.fd, err = c.keptSocketAt(fd)
	} else {
		s.fd, err = copyOf(c.tid(), fd)
	}
	if err != nil {
		return s, err
	}
	var stat unix.Stat_t
	if s.family, err = unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_DOMAIN); err == nil {
		s.kind, err = unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_TYPE)
	}
	if err == nil {
		err = unix.Fstat(s.fd, &stat)
	}
	if s.inode = stat.Ino; err != nil {
		unix.Close(s.fd)
	}
	return s, err
}

func (c *call) bind(s socket, address sockaddr, ip bool) error {
	switch {
	case s.family == unix.AF_UNIX:
		return c.bindUnix(s, address)
	case ip && c.Plan.Has(plan.NetworkOff):
		return c.bindLoopback(s, address)
	}
	return s.call(unix.SYS_BIND, address)
}

// connect connects to an address that has been judged.
func (c *call) connect(s socket, address sockaddr) error {
	connect := func() error { return s.call(unix.SYS_CONNECT, address) }
	if flags, _ := unix.FcntlInt(uintptr(s.fd), unix.F_GETFL, 0); flags&unix.O_NONBLOCK != 0 {
		return connect()
	}
	return c.blocking(connect)
}

func (s socket) call(number uintptr, address sockaddr) error {
	_, _, errno := unix.Syscall(number, uintptr(s.fd), uintptr(unsafe.Pointer(&address[0])), uintptr(len(address)))
	return failure(errno)
}

func (s socket) localAddress() sockaddr {
	address := make(sockaddr, unix.SizeofSockaddrAny)
	size := uint32(len(address))
	if _, _, errno := unix.RawSyscall(unix.SYS_GETSOCKNAME, uintptr(s.fd), uintptr(unsafe.Pointer(&address[0])), uintptr(unsafe.Pointer(&size))); errno != 0 {
		return nil
	}
	return address[:min(int(size), len(address))]
}

// datagramPair gives a pair of sequenced-packet sockets for a pair of datagram
// sockets. They too keep messages whole, and can send only to each other.
func (c *call) datagramPair() error {
	const flags = unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK
	var numbers [2]int32
	if c.arg(1)&^flags != unix.SOCK_DGRAM {
		return unix.ESOCKTNOSUPPORT
	}
	if err := c.read(c.args[3], bytesOf(&numbers)); err != nil {
		return err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|c.arg(1)&flags, c.arg(2))
	if err != nil {
		return err
	}
	defer unix.Close(pair[0])
	defer unix.Close(pair[1])
	for i, fd := range pair {
		number, err := c.install(fd, c.arg(1)&unix.SOCK_CLOEXEC != 0, 0)
		if err != nil {
			return err
		}
		numbers[i] = int32(number)
	}
	return c.write(c.args[3], bytesOf(&numbers))
}

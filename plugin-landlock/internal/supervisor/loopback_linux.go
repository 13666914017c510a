package supervisor

import (
	"encoding/binary"
	"net/netip"
	"sync"

	"github.com/cordon/cordon/plugin-landlock/internal/plan"
	"github.com/cordon/cordon/sdk/refusal"
	"golang.org/x/sys/unix"
)

// endpoint is an IP address and port. An IPv4 address is never held as mapped.
type endpoint struct {
	ip   netip.Addr
	port uint16
}

func (e endpoint) String() string { return netip.AddrPortFrom(e.ip, e.port).String() }

func localhost() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

// endpointOf reads an address of the socket's own family.
func (s socket) endpointOf(a sockaddr) (endpoint, error) {
	const shortestIPv6 = 24
	switch {
	case a.family() != s.family:
		return endpoint{}, unix.EAFNOSUPPORT
	case s.family == unix.AF_INET && len(a) >= unix.SizeofSockaddrInet4:
		return endpoint{netip.AddrFrom4([4]byte(a[4:8])), binary.BigEndian.Uint16(a[2:])}, nil
	case s.family == unix.AF_INET6 && len(a) >= shortestIPv6:
		return endpoint{netip.AddrFrom16([16]byte(a[8:24])).Unmap(), binary.BigEndian.Uint16(a[2:])}, nil
	}
	return endpoint{}, unix.EINVAL
}

func (s socket) addressOf(e endpoint) sockaddr {
	a := make(sockaddr, unix.SizeofSockaddrInet6)
	binary.NativeEndian.PutUint16(a, uint16(s.family))
	binary.BigEndian.PutUint16(a[2:], e.port)
	if s.family == unix.AF_INET {
		copy(a[4:], e.ip.AsSlice())
		return a[:unix.SizeofSockaddrInet4]
	}
	ip := e.ip.As16()
	copy(a[8:], ip[:])
	return a
}

// speaksIPv4 is true of all but an IPv6 socket that is set to that alone.
func (s socket) speaksIPv4() bool {
	only, err := unix.GetsockoptInt(s.fd, unix.SOL_IPV6, unix.IPV6_V6ONLY)
	return s.family == unix.AF_INET || err == nil && only == 0
}

// loopback stands for "every address". A socket can have only one, and more
// clients try 127.0.0.1 than ::1.
func (s socket) loopback() netip.Addr {
	if s.speaksIPv4() {
		return localhost()
	}
	return netip.IPv6Loopback()
}

func (c *call) bindLoopback(s socket, address sockaddr) error {
	e, err := s.endpointOf(address)
	if err != nil {
		return err
	}
	if e.ip.IsUnspecified() {
		e.ip = s.loopback()
	}
	if !e.ip.IsLoopback() {
		return c.refuse(refusal.Listen, e.String())
	}
	return s.call(unix.SYS_BIND, s.addressOf(e))
}

// claims lets a TCP socket have one listen or connect under way at a time. A
// socket that connects borrows an address, and would listen on all once it has
// lost that; and one that has listened must not count as a server when it connects.
type claims struct{ inodes sync.Map }

func (m *claims) with(s socket, do func(state uint8) error) error {
	if _, taken := m.inodes.LoadOrStore(s.inode, nil); taken {
		return unix.EALREADY
	}
	defer m.inodes.Delete(s.inode)
	state, err := unix.GetsockoptByte(s.fd, unix.SOL_TCP, unix.TCP_INFO)
	if err != nil {
		return err
	}
	return do(state)
}

func (c *call) listenOnLoopback(s socket) error {
	return c.claims.with(s, func(state uint8) error {
		if state != unix.BPF_TCP_CLOSE && state != unix.BPF_TCP_LISTEN {
			return unix.EINVAL
		}
		if e, _ := s.endpointOf(s.localAddress()); !e.ip.IsLoopback() {
			if err := s.call(unix.SYS_BIND, s.addressOf(endpoint{ip: s.loopback()})); err != nil {
				return err
			}
		}
		if err := unix.Listen(s.fd, c.arg(1)); err != nil {
			return err
		}
		e, err := s.endpointOf(s.localAddress())
		if err != nil || !e.ip.IsLoopback() {
			_ = unix.Shutdown(s.fd, unix.SHUT_RDWR)
			return unix.EACCES
		}
		return c.servers.add(serverName{tcp: e}, s)
	})
}

func (c *call) connectIP(s socket, address sockaddr) error {
	to, err := s.endpointOf(address)
	if to.ip.IsUnspecified() { // the kernel would choose; we must know
		if to.ip.Is4() {
			to.ip = localhost()
		} else {
			to.ip = netip.IPv6Loopback()
		}
	}
	for _, port := range c.Plan.Ports {
		if s.kind == unix.SOCK_STREAM && to == (endpoint{localhost(), port.Inside}) {
			return c.connectClient(s, s.addressOf(endpoint{localhost(), port.Host}))
		}
	}
	own := func(ip netip.Addr) bool { return c.servers.owns(serverName{tcp: endpoint{ip, to.port}}) }
	switch {
	case !c.Plan.Has(plan.NetworkOff):
		return c.connect(s, address)
	case address.family() == unix.AF_UNSPEC: // disconnects
		return c.connectClient(s, address)
	case err != nil:
		return err
	case !to.ip.IsLoopback():
		return c.refuse(refusal.Connect, to.String())
	case own(to.ip):
		return c.connectClient(s, s.addressOf(to))
	case to.ip.Is6() && s.speaksIPv4() && own(localhost()): // it may have asked for both
		return c.connectClient(s, s.addressOf(endpoint{localhost(), to.port}))
	}
	if !c.isListedPort(to) {
		c.report(refusal.Refusal{Operation: refusal.Connect, Target: to.String()})
	}
	return unix.ECONNREFUSED // as on a loopback of its own, so that clients wait or try the next address
}

// isListedPort is true of ::1 with a port that 127.0.0.1 will answer on.
func (c *call) isListedPort(to endpoint) bool {
	for _, port := range c.Plan.Ports {
		if to.ip.Is6() && to.port == port.Inside {
			return true
		}
	}
	return false
}

func (c *call) connectClient(s socket, address sockaddr) error {
	return c.claims.with(s, func(state uint8) error {
		if state == unix.BPF_TCP_LISTEN && address.family() != unix.AF_UNSPEC {
			return unix.EISCONN
		}
		c.servers.forget(s)
		return c.connect(s, address)
	})
}

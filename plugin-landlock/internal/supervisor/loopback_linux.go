package supervisor

import (
	"sync"

	"github.com/cordon/cordon/plugin-landlock/internal/plan"
	"github.com/cordon/cordon/sdk/refusal"
	"golang.org/x/sys/unix"
)

// speaksIPv4 is true of all but an IPv6 socket that is set to that alone.
func (s socket) speaksIPv4() bool {
	only, err := unix.GetsockoptInt(s.fd, unix.SOL_IPV6, unix.IPV6_V6ONLY)
	return s.family == unix.AF_INET || err == nil && only == 0
}

// loopback stands for "every address". A socket can have only one, and more
// clients try 127.0.0.1 than ::1.
func (s socket) loopback() ipAddress {
	if s.speaksIPv4() {
		return localhost
	}
	return localhost6
}

func (c *call) bindLoopback(s socket, address sockaddr) error {
	e, err := s.endpointOf(address)
	if err != nil {
		return err
	}
	if e.ip.isAny() {
		e.ip = s.loopback()
	}
	if !e.ip.isLoopback() {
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
		if e, _ := s.endpointOf(s.localAddress()); !e.ip.isLoopback() {
			if err := s.call(unix.SYS_BIND, s.addressOf(endpoint{ip: s.loopback()})); err != nil {
				return err
			}
		}
		if err := unix.Listen(s.fd, c.arg(1)); err != nil {
			return err
		}
		e, err := s.endpointOf(s.localAddress())
		if err != nil || !e.ip.isLoopback() {
			_ = unix.Shutdown(s.fd, unix.SHUT_RDWR)
			return unix.EACCES
		}
		return c.servers.add(serverName{tcp: e}, s)
	})
}

func (c *call) connectIP(s socket, address sockaddr) error {
	to, err := s.endpointOf(address)
	if to.ip.isAny() { // the kernel would choose; we must know
		if to.ip.is4() {
			to.ip = localhost
		} else {
			to.ip = localhost6
		}
	}
	for _, port := range c.Plan.Ports {
		if s.kind == unix.SOCK_STREAM && to == (endpoint{localhost, port.Inside}) {
			return c.connectClient(s, s.addressOf(endpoint{localhost, port.Host}))
		}
	}
	own := func(ip ipAddress) bool { return c.servers.owns(serverName{tcp: endpoint{ip, to.port}}) }
	switch {
	case !c.Plan.Has(plan.NetworkOff):
		return c.connect(s, address)
	case address.family() == unix.AF_UNSPEC: // disconnects
		return c.connectClient(s, address)
	case err != nil:
		return err
	case !to.ip.isLoopback():
		return c.refuse(refusal.Connect, to.String())
	case own(to.ip):
		return c.connectClient(s, s.addressOf(to))
	case to.ip == localhost6 && s.speaksIPv4() && own(localhost): // it may have asked for both
		return c.connectClient(s, s.addressOf(endpoint{localhost, to.port}))
	}
	if !c.isListedPort(to) {
		c.report(refusal.Refusal{Operation: refusal.Connect, Target: to.String()})
	}
	return unix.ECONNREFUSED // as on a loopback of its own, so that clients wait or try the next address
}

// isListedPort is true of ::1 with a port that 127.0.0.1 will answer on.
func (c *call) isListedPort(to endpoint) bool {
	for _, port := range c.Plan.Ports {
		if to.ip == localhost6 && to.port == port.Inside {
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

package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/cordon/cordon/core/internal/audit"
)

// admission says whose connections a listener takes.
type admission int

const (
	// sandbox is for a listener that nothing else can reach.
	sandbox admission = iota
	// visitor is anyone on the host, at a published port.
	visitor
	// noStranger is provenOwner wherever the kernel tells. It is for listeners that
	// also ask for a secret, which may have shown in a command line.
	noStranger
	// provenOwner takes only what is known to be this account.
	provenOwner
)

var (
	errPeerGone    = errors.New("the client closed before its account could be checked")
	errPeerUnknown = errors.New("the kernel does not tell the client's account")
)

// client is an accepted connection. It counts against the limit until it is closed.
type client struct {
	net.Conn
	// unread is what was read to tell the protocol.
	unread  []byte
	handler http.HandlerFunc
	release func()
}

func (c *client) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// CloseWrite lets net/http deliver an error page to a client that is still sending.
func (c *client) CloseWrite() error { return closeWrite(c.Conn) }

func (c *client) Close() error {
	c.release()
	return c.Conn.Close()
}

// adopt ties conn to the gateway's life, and calls done when it is closed.
func (g *Gateway) adopt(conn net.Conn, done func()) *client {
	stop := context.AfterFunc(g.ctx, func() { conn.Close() })
	return &client{Conn: conn, release: sync.OnceFunc(func() { stop(); done() })}
}

// door is a listener and what lies behind it.
type door struct {
	net.Listener
	admit admission
	serve func(*client)
}

func (g *Gateway) accept(d door) {
	slots := g.clients
	if d.admit == visitor { // or any account could cut the sandbox off
		slots = g.visitors
	}
	for g.ctx.Err() == nil {
		conn, err := d.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // out of descriptors, for now
			time.Sleep(20 * time.Millisecond)
		case !g.admits(conn, d.admit):
			conn.Close()
		case !slots.take():
			g.reportLimit(slots)
			conn.Close()
		default:
			go d.serve(g.adopt(conn, slots.release))
		}
	}
}

func (g *Gateway) admits(conn net.Conn, admit admission) bool {
	if admit == sandbox || admit == visitor {
		return true
	}
	account, err := peerAccount(conn.RemoteAddr().(*net.TCPAddr).AddrPort(), conn.LocalAddr().(*net.TCPAddr).AddrPort())
	switch {
	case err == errPeerUnknown && admit == noStranger, err == nil && account == g.account:
		return true
	case err == nil:
		err = fmt.Errorf("the client belongs to another account, uid %d", account)
	}
	g.record(audit.Refusal, "accept", conn.LocalAddr().String(), err.Error())
	return false
}

// reportLimit records a flood once a second.
func (g *Gateway) reportLimit(full semaphore) {
	if now := time.Now().Unix(); g.lastLimit.Swap(now) != now {
		g.record(audit.Limit, "connections", "", fmt.Sprintf("a sandbox may have %d connections at a time", cap(full)))
	}
}

package egress

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/cordon/cordon/core/internal/audit"
	"github.com/cordon/cordon/sdk/policy"
)

// Loopback is the 127.0.0.1 that a sandbox sees.
type Loopback interface {
	// Listen chooses a free port if port is zero.
	Listen(port uint16) (net.Listener, error)
	Dial(ctx context.Context, port uint16) (net.Conn, error)
}

type hostLoopback struct{}

func (hostLoopback) Listen(port uint16) (net.Listener, error) {
	// Plain TCP, so that the owner of each peer can be looked up.
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	return config.Listen(context.Background(), "tcp4", localhost(port).String())
}

func (hostLoopback) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	// A server that was told "localhost" may have taken ::1 alone.
	return dialFirst(ctx, []string{localhost(port).String(), Target{"::1", port}.String()}, func(ctx context.Context, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	})
}

// Openings is what a backend must let through on the host's loopback.
type Openings struct {
	Ports     []policy.Port
	Published []uint16
}

// ListenInside serves a sandbox that has a loopback of its own.
func (g *Gateway) ListenInside(inside Loopback) error {
	for _, f := range g.plan.Forwards {
		if _, err := g.listen(inside, f.Port, g.forwardTo(f.To), sandbox); err != nil {
			return f.Origin.Errorf("cannot open port %d inside: %v", f.Port, err).Fix(`choose another: forward = ["LOCAL_PORT:%s"]`, f.To)
		}
	}
	for _, pub := range g.plan.Published {
		if err := g.publish(pub, inside); err != nil {
			return err
		}
	}
	_, err := g.listenForWeb(inside, sandbox)
	return err
}

// ListenOnHost serves a sandbox that shares the host's loopback. With redirect,
// the backend can give a port another number inside.
func (g *Gateway) ListenOnHost(redirect bool) (Openings, error) {
	var open Openings
	g.token = rand.Text()
	redirect = redirect && g.plan.Unfiltered == nil
	for _, f := range g.plan.Forwards {
		port := policy.Port{Inside: f.Port, Host: f.Port}
		if redirect {
			port.Host = 0
		}
		// Without a redirect, the server itself may be at the very port already.
		if redirect || !f.To.isLocalhost() || f.To.Port != f.Port {
			var err error
			if port.Host, err = g.listen(g.host, port.Host, g.forwardTo(f.To), provenOwner); err != nil {
				return open, f.Origin.Errorf("cannot forward port %d, which this sandbox shares with the host: %v", f.Port, cause(err)).
					Fix(`choose a free one: forward = ["LOCAL_PORT:%s"], or use a backend with private-network or port-redirect`, f.To)
			}
		}
		open.Ports = append(open.Ports, port)
	}
	for _, pub := range g.plan.Published {
		if !slices.Contains(open.Published, pub.Inside) {
			if err := g.claim(pub.Inside); err != nil {
				return open, pub.Origin.Errorf("cannot publish port %d, which this sandbox shares with the host: %v", pub.Inside, cause(err)).
					Fix("let the server listen on a free port, or use a backend with private-network")
			}
			open.Published = append(open.Published, pub.Inside)
		}
		if pub.Host == pub.Inside {
			continue
		}
		if err := g.publish(pub, g.host); err != nil {
			return open, err
		}
	}
	ports, err := g.listenForWeb(g.host, noStranger)
	if g.plan.Unfiltered != nil {
		return Openings{}, err
	}
	open.Ports = append(open.Ports, ports...)
	return open, err
}

// claim makes sure that a published port will lead to this sandbox's server and
// not to another's. The TCP port must stay free for that server, so the UDP port of
// the same number is held in its place.
func (g *Gateway) claim(port uint16) error {
	listener, err := g.host.Listen(port)
	if err != nil {
		return err
	}
	listener.Close()
	if g.host != (hostLoopback{}) || g.plan.Unfiltered != nil {
		return nil
	}
	held, err := net.ListenPacket("udp4", localhost(port).String())
	if err != nil {
		return errors.New("another sandbox publishes it, or a UDP server has that number")
	}
	g.claims = append(g.claims, held)
	return nil
}

// listenForWeb opens the proxy and the routes.
func (g *Gateway) listenForWeb(loopback Loopback, admit admission) (ports []policy.Port, err error) {
	listen := func(port *uint16, serve func(*client)) {
		// A port that is free now may be meant for a forward or for a published server.
		for err == nil {
			if *port, err = g.listen(loopback, 0, serve, admit); err != nil || !g.plan.usesInside(*port) {
				break
			}
			last := len(g.doors) - 1
			g.doors[last].Close()
			g.doors = g.doors[:last]
		}
		ports = append(ports, policy.Port{Inside: *port, Host: *port})
	}
	if g.hasProxy() {
		listen(&g.proxyPort, g.serveProxy)
	}
	for _, r := range g.routes {
		listen(&r.port, r.serve)
	}
	if err != nil {
		return nil, fmt.Errorf("opening the proxy's port: %w", err)
	}
	return ports, nil
}

func (g *Gateway) listen(loopback Loopback, port uint16, serve func(*client), admit admission) (uint16, error) {
	listener, err := loopback.Listen(port)
	if err != nil {
		return 0, err
	}
	g.claims = append(g.claims, listener)
	addr, ok := listener.Addr().(*net.TCPAddr)
	if !ok {
		return 0, errors.New("the listener is not a TCP socket")
	}
	g.doors = append(g.doors, door{listener, admit, serve})
	return uint16(addr.Port), nil
}

func (g *Gateway) forwardTo(server Target) func(*client) {
	return func(c *client) {
		defer c.Close() //nolint:errcheck // nothing is left to send
		// A client that knows no proxy would not have used the host's either.
		if conn, err := g.dial(g.ctx, server, g.plan.Hosts, nil); err == nil {
			g.tunnel(c.Conn, conn)
		}
	}
}

func (g *Gateway) publish(pub Publication, inside Loopback) error {
	_, err := g.listen(g.host, pub.Host, func(c *client) {
		defer c.Close() //nolint:errcheck // nothing is left to send
		ctx, cancel := context.WithTimeout(g.ctx, dialTimeout)
		conn, err := inside.Dial(ctx, pub.Inside)
		cancel()
		g.record(audit.Connection, "accept", localhost(pub.Host).String(), failure(err))
		if err == nil {
			g.tunnel(c.Conn, conn)
		}
	}, visitor)
	if err != nil {
		return pub.Origin.Errorf("cannot publish on the host's port %d: %v", pub.Host, cause(err)).
			Fix(`choose a free one: publish = ["HOST_PORT:%d"]`, pub.Inside)
	}
	return nil
}

// cause drops the addresses that package net puts in front of an error.
func cause(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("lookup: " + dns.Err)
	}
	return err
}

func failure(err error) string {
	if err == nil {
		return ""
	}
	return "failed: " + cause(err).Error()
}

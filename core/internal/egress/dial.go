package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"sync"
	"time"

	"github.com/cordon/cordon/core/internal/audit"
	"github.com/cordon/cordon/sdk/refusal"
)

// nextAddressDelay is how long one address is tried alone, as in RFC 8305.
const nextAddressDelay = 250 * time.Millisecond

var errTooMany = errors.New("the sandbox has too many connections under way")

// network is the host's side of things, which tests replace.
type network struct {
	lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
	dial   func(ctx context.Context, network, address string) (net.Conn, error)
	own    func() ([]netip.Addr, error)
}

// dialForProxy connects a client of the proxy to t.
func (g *Gateway) dialForProxy(ctx context.Context, t Target, scheme string) (net.Conn, error) {
	// Not every client honours NO_PROXY for the address of a forward or a route.
	if f := g.plan.forwardAt(t.Port); f != nil && t.isLocalhost() {
		return g.dial(ctx, f.To, g.plan.Hosts, nil)
	}
	for _, r := range g.routes {
		if t == localhost(r.port) {
			near, far := net.Pipe()
			r.serve(g.adopt(far, func() {}))
			return near, nil
		}
	}
	return g.dial(ctx, t, g.plan.Hosts, g.upstream.proxyFor(scheme, t))
}

// dial connects to t if rules allow it, and records the outcome.
func (g *Gateway) dial(ctx context.Context, t Target, rules Rules, via *url.URL) (net.Conn, error) {
	conn, err := g.connect(ctx, t, rules, via)
	if refused, ok := errors.AsType[*refusedError](err); ok {
		note := refused.Reason
		if refused.Rule == nil {
			note = "" // the policy alone explains it
		}
		g.record(audit.Refusal, string(refusal.Connect), t.String(), note)
	} else if err != errTooMany {
		g.record(audit.Connection, string(refusal.Connect), t.String(), failure(err))
	}
	return conn, err
}

func (g *Gateway) connect(ctx context.Context, t Target, rules Rules, via *url.URL) (net.Conn, error) {
	own := sync.OnceValues(g.network.own)
	// A name that is not allowed is not looked up either: a query can carry data.
	verdict := rules.check(t, own)
	if !verdict.Allowed {
		return nil, &refusedError{t, verdict}
	}
	// A dial can outlive the client that asked for it, so it is counted apart.
	if !g.dials.take() {
		g.reportLimit(g.dials)
		return nil, errTooMany
	}
	defer g.dials.release()
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	defer context.AfterFunc(g.ctx, cancel)()

	dial := func(ctx context.Context, address string) (net.Conn, error) {
		if via != nil {
			return g.dialThrough(ctx, via, address)
		}
		return g.network.dial(ctx, "tcp", address)
	}
	// An exact name may lead anywhere, so the host's proxy may resolve it.
	if _, err := netip.ParseAddr(t.Host); err == nil || via != nil && !verdict.Rule.wildcard {
		return dial(ctx, t.String())
	}
	addrs, err := g.lookup(ctx, t.Host)
	if err != nil && via != nil {
		return nil, &refusedError{t, refused(t, verdict.Rule, "this host cannot resolve it, and leaves only exact names to its own proxy")}
	} else if err != nil {
		return nil, err
	}
	var allowed []string
	barred := "no address"
	for _, addr := range addrs {
		if addr = addr.Unmap(); verdict.Rule.wildcard {
			if kind := rules.bars(addr, t.Port, own); kind != "" {
				barred = kind
				continue
			}
		}
		allowed = append(allowed, netip.AddrPortFrom(addr, t.Port).String())
	}
	if len(allowed) == 0 {
		return nil, &refusedError{t, refused(t, verdict.Rule, "it resolves to "+barred+", which a wildcard does not cover")}
	}
	return dialFirst(ctx, allowed[:min(len(allowed), 16)], dial)
}

func (g *Gateway) lookup(ctx context.Context, name string) ([]netip.Addr, error) {
	// It is trusted with secrets in clear text, so no name server gets a say.
	if name == "localhost" {
		return []netip.Addr{netip.MustParseAddr("127.0.0.1"), netip.IPv6Loopback()}, nil
	}
	return g.network.lookup(ctx, "ip", name)
}

// dialFirst returns the first connection to be made. It moves on to the next
// address when one fails or is slow, so that broken IPv6 costs little.
func dialFirst(ctx context.Context, addresses []string, dial func(context.Context, string) (net.Conn, error)) (net.Conn, error) {
	if len(addresses) == 1 {
		return dial(ctx, addresses[0])
	}
	type result struct {
		conn net.Conn
		err  error
	}
	results, decided := make(chan result), make(chan struct{})
	defer close(decided)
	var err error
	for pending := 0; pending > 0 || len(addresses) > 0; {
		var next <-chan time.Time
		if len(addresses) > 0 {
			go func(address string) {
				conn, err := dial(ctx, address)
				select {
				case results <- result{conn, err}:
				case <-decided:
					if err == nil {
						conn.Close()
					}
				}
			}(addresses[0])
			addresses, pending, next = addresses[1:], pending+1, time.After(nextAddressDelay)
		}
		select {
		case r := <-results:
			if r.err == nil {
				return r.conn, nil
			}
			pending, err = pending-1, r.err
		case <-next:
		}
	}
	return nil, err
}

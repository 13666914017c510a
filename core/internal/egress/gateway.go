// Package egress is a sandbox's only way to the network: a proxy with an
// allowlist, forwarded and published ports, and routes that add credentials.
//
// It runs on the host, in the process that owns the sandbox, and relies on the
// backend to close every other way. It dials only what a Plan allows, at the very
// address that it checked, and sends a secret only to that secret's origin. It
// imports config, audit and the sdk.
package egress

import (
	"context"
	"crypto/rand"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cordon/cordon/core/internal/audit"
)

// The limits, for each sandbox.
const (
	maxConnections = 2048
	maxHeaderSize  = 64 << 10
	maxSplices     = 4
	headerTimeout  = 30 * time.Second
	dialTimeout    = 30 * time.Second
	idleTimeout    = 2 * time.Minute
)

// Options is what a Gateway needs from its sandbox.
type Options struct {
	// Environ is the caller's environment: the source of secrets, of the host's
	// own proxy and of SSL_CERT_FILE.
	Environ []string
	// Executable is the cordon binary, which serves ssh as its ProxyCommand.
	Executable string
	// AlwaysProxy offers the proxy even if it allows nothing, to see what is asked.
	AlwaysProxy bool
}

// Gateway carries out one Plan for one sandbox. Call ListenOnHost or
// ListenInside, then Serve and Env, and Close at the end, whether they failed or not.
type Gateway struct {
	plan    *Plan
	options Options
	ctx     context.Context
	cancel  context.CancelFunc
	network network
	routes  []*route

	// token is the proxy's password. It is empty where only the sandbox can connect.
	token     string
	proxyPort uint16
	account   uint32

	host    Loopback
	doors   []door
	claims  []io.Closer
	serving sync.WaitGroup
	report  func(audit.Event)

	clients, visitors, dials, splices semaphore
	lastLimit                         atomic.Int64

	upstream   upstream
	web        func() *handoff
	transports func() *transports
}

// New checks that every secret is at hand. It opens no socket.
func New(plan *Plan, options Options) (*Gateway, error) {
	// Sandboxes that share a process share its descriptors.
	limit := uint64(maxConnections)
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) == nil {
		limit = min(limit, files.Cur/4)
	}
	g := &Gateway{
		plan: plan, options: options, account: uint32(os.Geteuid()), host: hostLoopback{},
		network: network{lookup: net.DefaultResolver.LookupNetIP, dial: new(net.Dialer).DialContext, own: ownAddresses},
		clients: make(semaphore, limit), visitors: make(semaphore, limit/2),
		dials: make(semaphore, limit), splices: make(semaphore, maxSplices),
	}
	standIns := map[string]string{}
	for i := range plan.Credentials {
		c := &plan.Credentials[i]
		secret, err := c.secret(options.Environ)
		if err != nil {
			return nil, err
		}
		if standIns[c.KeyEnv] == "" {
			standIns[c.KeyEnv] = "cordon-" + rand.Text()
		}
		g.routes = append(g.routes, &route{Credential: c, gateway: g, standIn: standIns[c.KeyEnv], firstSecret: secret})
	}
	var err error
	if g.upstream, err = newUpstream(options.Environ); err != nil && (g.hasProxy() || len(g.routes) > 0) {
		return nil, err
	}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.web, g.transports = sync.OnceValue(g.startWeb), sync.OnceValue(g.newTransports)
	return g, nil
}

// Serve starts to accept connections. It tells report of each connection, refusal
// and limit, concurrently.
func (g *Gateway) Serve(report func(audit.Event)) {
	g.report = report
	for _, d := range g.doors {
		g.serving.Go(func() { g.accept(d) })
	}
}

// Close frees the ports and ends every connection.
func (g *Gateway) Close() {
	g.cancel()
	for _, claim := range g.claims {
		claim.Close()
	}
	g.serving.Wait()
}

func (g *Gateway) hasProxy() bool {
	return g.plan.Unfiltered == nil && (len(g.plan.Hosts)+len(g.routes) > 0 || g.options.AlwaysProxy)
}

func (g *Gateway) record(kind audit.Kind, operation, target, note string) {
	if g.ctx.Err() == nil {
		g.report(audit.Event{Kind: kind, Operation: operation, Target: target, Note: note})
	}
}

// startWeb starts the HTTP server behind the proxy and the routes, on first use.
func (g *Gateway) startWeb() *handoff {
	conns := &handoff{conns: make(chan net.Conn), done: g.ctx.Done()}
	server := &http.Server{
		MaxHeaderBytes: maxHeaderSize, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout,
		DisableGeneralOptionsHandler: true, ErrorLog: silent(),
		BaseContext: func(net.Listener) context.Context { return g.ctx },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, handlerKey{}, conn.(*client).handler)
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.Context().Value(handlerKey{}).(http.HandlerFunc)(w, r)
		}),
	}
	go server.Serve(conns) //nolint:errcheck // it ends with the gateway
	return conns
}

type handlerKey struct{}

// silent keeps net/http from writing to a terminal that belongs to the command.
func silent() *log.Logger { return log.New(io.Discard, "", 0) }

// handoff is a listener for connections that were accepted elsewhere.
type handoff struct {
	conns chan net.Conn
	done  <-chan struct{}
	port  uint16
}

func (h *handoff) serve(c *client, handler http.HandlerFunc) {
	c.handler = handler
	select {
	case h.conns <- c:
	case <-h.done:
		_ = c.Close()
	}
}

func (h *handoff) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.done:
		return nil, net.ErrClosed
	}
}

func (h *handoff) Close() error   { return nil }
func (h *handoff) Addr() net.Addr { return &net.TCPAddr{Port: int(h.port)} }

type semaphore chan struct{}

func (s semaphore) take() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

func (s semaphore) release() { <-s }

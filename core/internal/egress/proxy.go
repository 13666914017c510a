package egress

import (
	"context"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/cordon/cordon/core/internal/audit"
	"github.com/cordon/cordon/sdk/refusal"
)

// serveProxy speaks SOCKS5 and HTTP on one port.
func (g *Gateway) serveProxy(c *client) {
	first := make([]byte, 512)
	_ = c.SetReadDeadline(time.Now().Add(headerTimeout))
	n, err := c.Read(first)
	c.unread = first[:n]
	switch {
	case err != nil:
		_ = c.Close()
	case first[0] == socksVersion:
		g.serveSOCKS(c)
	default:
		g.web().serve(c, g.proxyRequest)
	}
}

func (g *Gateway) proxyRequest(w http.ResponseWriter, r *http.Request) {
	login := http.Request{Header: http.Header{"Authorization": r.Header["Proxy-Authorization"]}}
	// Clients such as git send the password only when they are asked for it.
	if _, password, sent := login.BasicAuth(); g.token != "" && (!sent || !g.checkToken(password)) {
		w.Header().Set("Proxy-Authenticate", `Basic realm="cordon"`)
		explain(w, http.StatusProxyAuthRequired, "this proxy serves one sandbox, and needs the login in its $HTTPS_PROXY")
		return
	}
	var t Target
	var err error
	switch {
	case r.Method == http.MethodConnect:
		t, err = ParseTarget(r.URL.Host)
	case r.URL.Scheme == "http" || r.URL.Scheme == "https":
		t, err = urlTarget(r.URL)
	default:
		explain(w, http.StatusBadRequest, "this is a proxy: it takes CONNECT, SOCKS5 and whole http:// URLs")
		return
	}
	if err != nil {
		g.record(audit.Refusal, "request", r.URL.Host, err.Error())
		explain(w, http.StatusForbidden, fmt.Sprintf("the sandbox may not connect to %.300q: %v", r.URL.Host, err))
	} else if r.Method == http.MethodConnect {
		g.proxyTunnel(w, t)
	} else {
		g.proxyPlain(w, r, t)
	}
}

func (g *Gateway) checkToken(password string) bool {
	if subtle.ConstantTimeCompare([]byte(password), []byte(g.token)) == 1 {
		return true
	}
	g.record(audit.Refusal, "accept", localhost(g.proxyPort).String(), "wrong password for the proxy")
	return false
}

func (g *Gateway) proxyTunnel(w http.ResponseWriter, t Target) {
	// Not the request's context: that ends when a client has sent all and half-closed.
	far, err := g.dialForProxy(g.ctx, t, "https")
	if err != nil {
		explainFailure(w, t, err)
		return
	}
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		far.Close()
		return
	}
	c := conn.(*client)
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	c.unread = append(early[:len(early):len(early)], c.unread...)
	g.openTunnel(c, far, []byte("HTTP/1.1 200 Connection established\r\n\r\n"))
}

// openTunnel answers the client, and passes on what it sent without waiting.
func (g *Gateway) openTunnel(c *client, far net.Conn, answer []byte) {
	defer c.Close() //nolint:errcheck // nothing is left to send
	_ = c.SetDeadline(time.Time{})
	_, err := c.Write(answer)
	if err == nil && len(c.unread) > 0 {
		_, err = far.Write(c.unread)
	}
	if err != nil {
		far.Close()
		return
	}
	g.tunnel(c.Conn, far)
}

func (g *Gateway) proxyPlain(w http.ResponseWriter, r *http.Request, t Target) {
	transport, rule := g.transports().plain, g.plan.Hosts.match(t)
	if r.URL.Scheme == "https" {
		transport = g.transports().secure
	} else if via := g.upstream.proxyFor("http", t); via != nil && rule != nil && !rule.wildcard {
		// Many proxies refuse a tunnel to port 80, so hand over the request itself.
		transport = g.transports().handedOver
		g.record(audit.Connection, string(refusal.Connect), t.String(), "")
		if via.User != nil { // its error pages may quote the request, login and all
			masked := newMask(w, strings.TrimRight(basicLogin(via.User), "="))
			defer masked.finish()
			w = masked
		}
	}
	failed := func(w http.ResponseWriter, _ *http.Request, err error) { explainFailure(w, t, err) }
	relay(w, r, &httputil.ReverseProxy{Transport: transport, ErrorHandler: failed, Rewrite: func(p *httputil.ProxyRequest) {
		p.Out.URL.Host, p.Out.URL.RawQuery, p.Out.URL.User = t.String(), p.In.URL.RawQuery, nil
		p.Out.Host = t.authority(p.In.URL)
		for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
			if values, sent := p.In.Header[name]; sent {
				p.Out.Header[name] = values
			}
		}
	}})
}

// relay passes one request on, and streams both bodies as they come.
func relay(w http.ResponseWriter, r *http.Request, proxy *httputil.ReverseProxy) {
	proxy.FlushInterval, proxy.BufferPool, proxy.ErrorLog = -1, bufferPool{}, silent()
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	w.Header()["Content-Type"] = nil // or net/http would guess one
	proxy.ServeHTTP(w, r)
	// In full duplex, net/http breaks the connection's next request if it is left
	// to read the end of this one's body itself. A client that has its answer may
	// stop sending, so the wait is short.
	if r.ContentLength != 0 && r.Header.Get("Upgrade") == "" {
		_ = control.Flush()
		_ = control.SetReadDeadline(time.Now().Add(time.Second))
		r.Body.Close()
	}
}

// transports keep connections to servers. They are never shared between sandboxes.
type transports struct{ plain, secure, handedOver, routes *http.Transport }

func (g *Gateway) newTransports() *transports {
	with := func(dial func(context.Context, Target) (net.Conn, error)) *http.Transport {
		transport := &http.Transport{
			DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
				t, err := ParseTarget(address)
				if err != nil {
					return nil, err
				}
				return dial(ctx, t)
			},
			TLSClientConfig: &tls.Config{RootCAs: g.upstream.roots()}, TLSHandshakeTimeout: dialTimeout,
			MaxIdleConns: 64, MaxIdleConnsPerHost: 64, IdleConnTimeout: idleTimeout / 2,
			MaxResponseHeaderBytes: 16 * maxHeaderSize, ExpectContinueTimeout: time.Second, DisableCompression: true,
		}
		context.AfterFunc(g.ctx, transport.CloseIdleConnections)
		return transport
	}
	all := &transports{
		plain:  with(func(ctx context.Context, t Target) (net.Conn, error) { return g.dialForProxy(ctx, t, "http") }),
		secure: with(func(ctx context.Context, t Target) (net.Conn, error) { return g.dialForProxy(ctx, t, "https") }),
		// Only a route chooses where this one dials.
		routes: with(func(ctx context.Context, t Target) (net.Conn, error) {
			return g.connect(ctx, t, only(t), g.upstream.proxyFor("https", t))
		}),
		// This one dials nothing but the host's proxy.
		handedOver: with(func(ctx context.Context, t Target) (net.Conn, error) { return g.connect(ctx, t, only(t), nil) }),
	}
	all.handedOver.Proxy = func(r *http.Request) (*url.URL, error) { return g.upstream.choose(r.URL) }
	// A route's answers are searched for its secret, so they are unpacked here.
	all.routes.DisableCompression, all.routes.ForceAttemptHTTP2 = false, true
	// Pings find a dead connection without putting a time-out on a quiet stream.
	all.routes.HTTP2 = &http.HTTP2Config{SendPingTimeout: time.Minute}
	return all
}

func only(t Target) Rules { return Rules{{host: t.Host, port: t.Port}} }

func explainFailure(w http.ResponseWriter, t Target, err error) {
	if refused, ok := errors.AsType[*refusedError](err); ok {
		explain(w, http.StatusForbidden, refused.Error())
		return
	}
	explain(w, http.StatusBadGateway, fmt.Sprintf("%s is allowed, but cannot be reached: %v", t, cause(err)))
}

func explain(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	text = "cordon: " + text + "\n"
	w.Header().Set("Content-Length", strconv.Itoa(len(text)))
	w.WriteHeader(status)
	_, _ = io.WriteString(w, text)
}

package egress

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"
)

// upstream is how the host itself reaches the network.
type upstream struct {
	choose func(*url.URL) (*url.URL, error)
	// roots is nil for the system's.
	roots func() *x509.CertPool
}

func newUpstream(env environment) (upstream, error) {
	config := httpproxy.Config{NoProxy: env.either("NO_PROXY")}
	for name, setting := range map[string]*string{"HTTPS_PROXY": &config.HTTPSProxy, "HTTP_PROXY": &config.HTTPProxy} {
		if *setting = env.either(name); *setting == "" {
			continue
		}
		if !strings.Contains(*setting, "://") {
			*setting = "http://" + *setting
		}
		// httpproxy would ignore such a value, and so bypass the proxy.
		if u, err := url.Parse(*setting); err != nil || u.Host == "" || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, u.Scheme) {
			return upstream{}, fmt.Errorf("the host's %s is not an http, https or socks5 URL\n  correct it or unset it", name)
		}
	}
	// The file is read before the sandbox runs, since that might be able to change it.
	var extra []byte
	if path := env.get("SSL_CERT_FILE"); path != "" {
		extra, _ = os.ReadFile(path) // like crypto/x509, do without a missing one
	}
	return upstream{choose: config.ProxyFunc(), roots: sync.OnceValue(func() *x509.CertPool {
		if extra == nil {
			return nil
		}
		pool, err := x509.SystemCertPool()
		if err != nil {
			pool = x509.NewCertPool()
		}
		pool.AppendCertsFromPEM(extra)
		return pool
	})}, nil
}

// proxyFor returns the host's proxy for t, or nil.
func (u upstream) proxyFor(scheme string, t Target) *url.URL {
	via, _ := u.choose(&url.URL{Scheme: scheme, Host: t.String()}) // it fails only under CGI
	return via
}

// dialThrough opens a tunnel through the host's proxy.
func (g *Gateway) dialThrough(ctx context.Context, via *url.URL, address string) (conn net.Conn, err error) {
	defer func() {
		if err != nil {
			err = errors.New("the host's proxy: " + cause(err).Error())
		}
	}()
	if strings.HasPrefix(via.Scheme, "socks") {
		dialer, err := proxy.FromURL(via, dialFunc(g.network.dial))
		if err != nil {
			return nil, err
		}
		return dialer.(proxy.ContextDialer).DialContext(ctx, "tcp", address)
	}
	if conn, err = g.network.dial(ctx, "tcp", net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), defaultPort(via)))); err != nil {
		return nil, err
	}
	if via.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: via.Hostname(), RootCAs: g.upstream.roots()})
	}
	opened := conn
	stop := context.AfterFunc(ctx, func() { opened.Close() })
	answer, err := requestTunnel(conn, via.User, address)
	if !stop() {
		err = ctx.Err()
	} else if err == nil && answer.StatusCode/100 != 2 {
		err = fmt.Errorf("it answered %d", answer.StatusCode)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

type dialFunc func(ctx context.Context, network, address string) (net.Conn, error)

func (d dialFunc) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	return d(ctx, network, address)
}

func (d dialFunc) Dial(network, address string) (net.Conn, error) {
	return d(context.Background(), network, address)
}

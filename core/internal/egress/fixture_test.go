package egress

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/core/internal/audit"
)

// patience bounds what should happen at once.
const patience = 20 * time.Second

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func parse(policies ...config.Policy) (*Plan, error) {
	var layers config.Layers
	for _, p := range policies {
		layers = append(layers, config.Layer{Policy: p})
	}
	return Parse(layers, func(item config.Item) (string, error) { return item.Value, nil })
}

func mustParse(tb testing.TB, policies ...config.Policy) *Plan {
	tb.Helper()
	plan, err := parse(policies...)
	check(tb, err)
	return plan
}

func hosts(entries ...string) config.Policy { return config.Policy{Hosts: entries} }

// fixture is a gateway in a pretended internet. Whatever it dials, it reaches only
// servers that the test has put there.
type fixture struct {
	*Gateway
	tb   testing.TB
	env  environment
	open Openings

	mu      sync.Mutex
	names   map[string][]string
	servers map[string]string
	lookups []string
	dialled []string
	events  []audit.Event
}

const ownAddress = "9.9.9.1"

func start(tb testing.TB, p config.Policy, environ ...string) *fixture {
	tb.Helper()
	g, err := New(mustParse(tb, p), Options{Environ: environ, Executable: "/bin/cordon"})
	check(tb, err)
	tb.Cleanup(g.Close)
	f := &fixture{Gateway: g, tb: tb, names: map[string][]string{}, servers: map[string]string{}}
	g.network = network{lookup: f.lookup, dial: f.dialServer, own: func() ([]netip.Addr, error) {
		return []netip.Addr{netip.MustParseAddr(ownAddress)}, nil
	}}
	f.open, err = g.ListenOnHost(true)
	check(tb, err)
	f.env = g.Env(environ)
	return f
}

// serve ends the setting up.
func (f *fixture) serve() *fixture {
	f.Serve(func(e audit.Event) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.events = append(f.events, e)
	})
	return f
}

// place puts a server at NAME:PORT, which resolves to addr.
func (f *fixture) place(target, addr string, server net.Addr) *fixture {
	name, port, _ := net.SplitHostPort(target)
	f.names[name], f.servers[net.JoinHostPort(addr, port)] = []string{addr}, server.String()
	return f
}

func (f *fixture) lookup(_ context.Context, _, name string) (addrs []netip.Addr, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lookups = append(f.lookups, name)
	for _, text := range f.names[name] {
		addrs = append(addrs, netip.MustParseAddr(text))
	}
	if addrs == nil {
		err = &net.DNSError{Err: "no such host", Name: name}
	}
	return addrs, err
}

func (f *fixture) dialServer(ctx context.Context, network, address string) (net.Conn, error) {
	f.mu.Lock()
	f.dialled = append(f.dialled, address)
	server := f.servers[address]
	f.mu.Unlock()
	if server == "" {
		return nil, errors.New("nothing is there")
	}
	return new(net.Dialer).DialContext(ctx, network, server)
}

// saw compares the lookups and dials so far.
func (f *fixture) saw(want string) {
	f.tb.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	if got := strings.Join(slices.Concat(f.lookups, f.dialled), " "); got != want {
		f.tb.Errorf("the network saw %q, want %q", got, want)
	}
}

func (f *fixture) log() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	var out strings.Builder
	for _, e := range f.events {
		fmt.Fprintln(&out, strings.TrimSpace(strings.Join([]string{string(e.Kind), e.Operation, e.Target, e.Note}, " ")))
	}
	return out.String()
}

func (f *fixture) proxyURL(variable string) *url.URL {
	u, err := url.Parse(f.env.get(variable))
	check(f.tb, err)
	return u
}

// client follows no redirect, and uses the proxy in variable unless that is empty.
func (f *fixture) client(variable string) *http.Client {
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: f.upstream.roots()}}
	if variable != "" {
		transport.Proxy = http.ProxyURL(f.proxyURL(variable))
	}
	f.tb.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: patience, CheckRedirect: func(*http.Request, []*http.Request) error {
		return http.ErrUseLastResponse
	}}
}

func (f *fixture) dialPort(port uint16) *net.TCPConn {
	f.tb.Helper()
	conn, err := net.Dial("tcp", localhost(port).String())
	check(f.tb, err)
	f.tb.Cleanup(func() { conn.Close() })
	check(f.tb, conn.SetDeadline(time.Now().Add(patience)))
	return conn.(*net.TCPConn)
}

func (f *fixture) connectTo(target string) (*net.TCPConn, *http.Response) {
	f.tb.Helper()
	conn := f.dialPort(f.proxyPort)
	answer, err := requestTunnel(conn, f.proxyURL("HTTPS_PROXY").User, target)
	check(f.tb, err)
	return conn, answer
}

// send returns "STATUS BODY". Headers are names and values in turn.
func send(tb testing.TB, client *http.Client, method, address string, headers ...string) (string, *http.Response) {
	tb.Helper()
	request, err := http.NewRequest(method, address, nil)
	check(tb, err)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	answer, err := client.Do(request)
	if err != nil {
		return err.Error(), nil
	}
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	check(tb, err)
	return fmt.Sprintf("%d %s", answer.StatusCode, body), answer
}

func contains(tb testing.TB, got string, wants ...string) {
	tb.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			tb.Errorf("%q is missing from: %s", want, got)
		}
	}
}

func webServer(tb testing.TB, handler http.HandlerFunc) net.Addr {
	server := httptest.NewServer(handler)
	tb.Cleanup(server.Close)
	return server.Listener.Addr()
}

// tlsServer is example.com, for those who have the returned variable.
func tlsServer(tb testing.TB, handler http.HandlerFunc) (addr net.Addr, trust string) {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog, server.TLS = silent(), &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	server.StartTLS()
	tb.Cleanup(server.Close)
	path := filepath.Join(tb.TempDir(), "ca.pem")
	check(tb, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	return server.Listener.Addr(), "SSL_CERT_FILE=" + path
}

func tcpServer(tb testing.TB, serve func(net.Conn)) net.Addr {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(tb, err)
	tb.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return listener.Addr()
}

// echo hides the connection's type from io.Copy, which would splice.
func echo(conn net.Conn) {
	_, _ = io.CopyBuffer(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}, make([]byte, 8192))
}

func hello(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "hello ", r.Host, r.RequestURI) }

// echoes reports whether a word comes back.
func echoes(conn io.ReadWriter) bool {
	_, _ = io.WriteString(conn, "ping")
	got := make([]byte, 4)
	_, _ = io.ReadFull(conn, got)
	return string(got) == "ping"
}

// upgradeToEcho answers as a WebSocket server does, and then echoes bytes.
func upgradeToEcho(w http.ResponseWriter, r *http.Request) {
	conn, _, _ := http.NewResponseController(w).Hijack()
	defer conn.Close()
	fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\nX-Echo: %s\r\n\r\n",
		r.Header.Get("Upgrade"), r.Header.Get("Authorization"))
	echo(conn)
}

func upgrade(tb testing.TB, client *http.Client, address, authorization string) *http.Response {
	tb.Helper()
	request, _ := http.NewRequest("GET", address, nil)
	request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}, "Authorization": {authorization}}
	answer, err := client.Transport.RoundTrip(request)
	check(tb, err)
	defer answer.Body.Close()
	if stream, ok := answer.Body.(io.ReadWriter); !ok || !echoes(stream) {
		tb.Errorf("no WebSocket: %s", answer.Status)
	}
	return answer
}

func freePort(tb testing.TB) uint16 {
	listener, err := hostLoopback{}.Listen(0)
	check(tb, err)
	defer listener.Close()
	return portOf(listener.Addr())
}

func portOf(addr net.Addr) uint16 { return uint16(addr.(*net.TCPAddr).Port) }

package network

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cordon/cordon/sdk/testenv"
	"github.com/cordon/cordon/tests/harness"
)

// name is the host that the tests' proxy knows. It exists nowhere else.
const name = "server.test"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site is a world with one backend.
type site struct {
	*harness.World
	t       *testing.T
	backend string
}

func newSite(t *testing.T, backend string, account harness.Account) site {
	testenv.Need(t, "curl")
	return site{harness.NewWorld(t, account), t, backend}
}

// eachSite runs test on every backend, as each account.
func eachSite(t *testing.T, test func(*testing.T, site)) {
	t.Parallel()
	harness.EachBackend(t, func(t *testing.T, backend string) {
		harness.EachAccount(t, func(t *testing.T, account harness.Account) { test(t, newSite(t, backend, account)) })
	})
}

// policy adds to the workspace policy.
func (s site) policy(format string, args ...any) {
	s.Configure(fmt.Sprintf("backend = %q\n[policy.workspace]\n", s.backend) + fmt.Sprintf(format, args...))
}

func shellArgs(script string, flags []string) []string {
	return append(append([]string{"run"}, flags...), "--", "sh", "-ec", script)
}

func (s site) sh(script string, flags ...string) harness.Result {
	s.t.Helper()
	return s.Run(shellArgs(script, flags)...)
}

// background runs a script until the test ends, and returns its first line.
func (s site) background(script string, flags ...string) string {
	s.t.Helper()
	cmd := s.Cordon(shellArgs(script+"; cat", flags)...)
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	check(s.t, err)
	stdout, err := cmd.StdoutPipe()
	check(s.t, err)
	check(s.t, cmd.Start())
	s.t.Cleanup(func() {
		stdin.Close()
		_ = cmd.Wait()
	})
	line, err := bufio.NewReader(stdout).ReadString('\n')
	check(s.t, err)
	return strings.TrimSpace(line)
}

// server counts its connections.
type server struct {
	*httptest.Server
	address     string
	port        int
	connections atomic.Int32
}

func hello(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") }

func newServer(t *testing.T, handler http.Handler) *server {
	s := &server{Server: httptest.NewUnstartedServer(handler)}
	s.address, s.port = s.Listener.Addr().String(), s.Listener.Addr().(*net.TCPAddr).Port
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.connections.Add(1)
		}
	}
	t.Cleanup(s.Close)
	return s
}

func plainServer(t *testing.T, handler http.HandlerFunc) *server {
	s := newServer(t, handler)
	s.Start()
	return s
}

// tlsServer is both name and 127.0.0.1 for those who trust the returned file.
func (s site) tlsServer(handler http.Handler) (*server, string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(s.t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, IPAddresses: []net.IP{{127, 0, 0, 1}},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(s.t, err)
	srv := newServer(s.t, handler)
	srv.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	srv.StartTLS()
	return srv, s.Write("work/ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
}

// resolve gives the host a proxy that leads every tunnel to address.
func (s site) resolve(address string) {
	proxy := plainServer(s.t, func(w http.ResponseWriter, _ *http.Request) {
		far, err := net.Dial("tcp", address)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		near, _, _ := http.NewResponseController(w).Hijack()
		defer near.Close()
		fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(far, near)
			far.Close()
		}()
		_, _ = io.Copy(near, far)
	})
	s.Env = append(s.Env, "HTTPS_PROXY="+proxy.URL, "HTTP_PROXY="+proxy.URL)
}

var lastPort atomic.Int32

// freePort is below the range from which the kernel hands ports to other tests.
func freePort(t *testing.T) int {
	for range 1000 {
		port := 20000 + (os.Getpid()*100+int(lastPort.Add(1)))%10000
		if listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
			listener.Close()
			return port
		}
	}
	t.Fatal("no free port")
	return 0
}

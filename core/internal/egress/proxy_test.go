package egress

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestEachProtocolReachesOnlyWhatIsListed(t *testing.T) {
	secure, trust := tlsServer(t, hello)
	f := start(t, hosts("example.com"), trust).place("example.com:80", "9.9.9.9", webServer(t, hello)).place("example.com:443", "9.9.9.9", secure).serve()
	for _, variable := range []string{"HTTP_PROXY", "CORDON_SOCKS_PROXY"} {
		for _, scheme := range []string{"http", "https"} {
			client := f.client(variable)
			got, _ := send(t, client, "GET", scheme+"://example.com/a%2Fb?x=1;y")
			contains(t, got, "200 hello example.com/a%2Fb?x=1;y")
			for _, host := range []string{"example.org", "example.com:81", "9.9.9.9"} {
				if got, _ := send(t, client, "GET", scheme+"://"+host); !strings.HasPrefix(got, "403") && !strings.Contains(got, "Forbidden") && !strings.Contains(got, "not allowed") {
					t.Errorf("%s://%s through %s: %s", scheme, host, variable, got)
				}
			}
		}
	}
	f.saw(strings.Repeat("example.com ", 4) + "9.9.9.9:80 9.9.9.9:443 9.9.9.9:80 9.9.9.9:443")
	if log := f.log(); strings.Count(log, "connection connect example.com:") != 4 || strings.Count(log, "refusal connect") != 12 {
		t.Error(log)
	}
}

func TestRefusalNamesHostAndRemedy(t *testing.T) {
	f := start(t, hosts("example.com")).serve()
	got, _ := send(t, f.client("HTTP_PROXY"), "GET", "http://example.org/")
	contains(t, got, "403 cordon: the sandbox may not connect to example.org:80", `hosts = ["example.org"]`)
	_, answer := f.connectTo("[fd00::7]:22")
	body, _ := io.ReadAll(answer.Body)
	contains(t, answer.Status+string(body), "403", `--allow-host '[fd00::7]:22'`, `hosts = ["[fd00::7]:22"]`)
	got, _ = send(t, f.client("HTTP_PROXY"), "GET", "http://example.com/")
	contains(t, got, "502 cordon: example.com:80 is allowed, but cannot be reached: lookup: no such host")
}

func (f *fixture) login() string {
	return "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("cordon:"+f.token)) + "\r\n"
}

func TestPlainRequestsArriveUnchangedButForTheLogin(t *testing.T) {
	f := start(t, hosts("a.test")).place("a.test:80", "9.9.9.9", webServer(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprint(w, r.Host, r.Header, string(body))
	})).serve()
	conn := f.dialPort(f.proxyPort)
	fmt.Fprint(conn, "POST http://ａ.test/ HTTP/1.1\r\nHost: other.test\r\n"+f.login()+"Content-Length: 2\r\nConnection: close\r\n\r\nhi")
	got, _ := io.ReadAll(conn)
	contains(t, string(got), "a.testmap[Content-Length:[2]]hi")
}

func TestUploadsThatAreAnsweredEarlyLeaveTheClientWorking(t *testing.T) {
	f := start(t, hosts("a.test")).place("a.test:80", "9.9.9.9", webServer(t, hello)).serve()
	client := f.client("HTTP_PROXY")
	for i := range 300 {
		answer, err := client.Post([]string{"http://a.test/", "http://other.test/"}[i%2], "", bytes.NewReader(make([]byte, 100*i)))
		check(t, err)
		if _, err := io.ReadAll(answer.Body); err != nil || answer.StatusCode != []int{200, 403}[i%2] {
			t.Fatal(i, answer.Status, err)
		}
	}
}

func TestAnAnswerEndsThoughTheClientStopsSending(t *testing.T) {
	f := start(t, hosts("a.test")).place("a.test:80", "9.9.9.9", tcpServer(t, func(conn net.Conn) {
		_, _ = conn.Read(make([]byte, 1))
		fmt.Fprint(conn, "HTTP/1.1 401 No\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nno\r\n0\r\n\r\n")
		_, _ = io.Copy(io.Discard, conn)
	})).serve()
	conn := f.dialPort(f.proxyPort)
	fmt.Fprint(conn, "POST http://a.test/ HTTP/1.1\r\nHost: a.test\r\n"+f.login()+"Content-Length: 100\r\n\r\nsome")
	answer, err := http.ReadResponse(bufio.NewReader(conn), nil)
	check(t, err)
	if body, err := io.ReadAll(answer.Body); err != nil || string(body) != "no" {
		t.Error(answer.Status, err)
	}
}

func TestWebSocketWithoutATunnel(t *testing.T) {
	f := start(t, hosts("a.test")).place("a.test:80", "9.9.9.9", webServer(t, upgradeToEcho)).serve()
	upgrade(t, f.client("HTTP_PROXY"), "http://a.test/", "")
}

func TestTheProxyNeedsItsOwnToken(t *testing.T) {
	f, other := start(t, hosts("a.test")).place("a.test:80", "9.9.9.9", webServer(t, hello)).serve(), start(t, hosts("a.test"))
	for _, login := range []*url.Userinfo{nil, url.User("cordon"), other.proxyURL("HTTP_PROXY").User} {
		for _, scheme := range []string{"http", "socks5"} {
			client := &http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: scheme, User: login, Host: localhost(f.proxyPort).String()})}}
			if got, _ := send(t, client, "GET", "http://a.test/"); !strings.HasPrefix(got, "407") && !strings.Contains(got, "authentication") {
				t.Errorf("%s as %v: %s", scheme, login, got)
			}
		}
	}
	f.saw("")

	// A client that waits to be asked tries again on the same connection.
	conn := f.dialPort(f.proxyPort)
	answer, err := requestTunnel(conn, nil, "a.test:80")
	check(t, err)
	_, _ = io.ReadAll(answer.Body)
	contains(t, answer.Header.Get("Proxy-Authenticate"), "Basic")
	if answer, err = requestTunnel(conn, f.proxyURL("HTTP_PROXY").User, "a.test:80"); err != nil || answer.StatusCode != 200 {
		t.Error(answer, err)
	}
}

func TestTunnelKeepsEarlyDataBulkDataAndHalfClose(t *testing.T) {
	f := start(t, hosts("a.test")).place("a.test:443", "9.9.9.9", tcpServer(t, func(conn net.Conn) {
		all, _ := io.ReadAll(conn)
		_, _ = conn.Write(all)
	})).serve()
	data := make([]byte, 8<<20)
	_, _ = rand.Read(data)
	connect := "CONNECT a.test:443 HTTP/1.1\r\nHost: a.test:443\r\n" + f.login() + "\r\n"
	socks := fmt.Sprintf("\x05\x01\x02\x01\x01u%c%s\x05\x01\x00\x03\x06a.test\x01\xbb", len(f.token), f.token)
	var wg sync.WaitGroup
	for i := range 2 * maxSplices {
		conn := f.dialPort(f.proxyPort)
		wg.Go(func() {
			_, _ = conn.Write(append([]byte([]string{connect, socks}[i%2]), data[:4<<20]...))
			if i < 2 {
				time.Sleep(spliceTurn * 5 / 4)
			}
			_, _ = conn.Write(data[4<<20:])
			_ = conn.CloseWrite()
			if got, err := io.ReadAll(conn); err != nil || !bytes.HasSuffix(got, data) || len(got) > len(data)+64 {
				t.Errorf("tunnel %d returned %d bytes: %v", i, len(got), err)
			}
		})
	}
	wg.Wait()
}

func TestHeaderSizeIsLimited(t *testing.T) {
	f := start(t, hosts("a.test")).place("a.test:80", "9.9.9.9", webServer(t, hello)).serve()
	for size, want := range map[int]string{maxHeaderSize - 1024: "200", maxHeaderSize + 16<<10: "431"} {
		got, _ := send(t, f.client("HTTP_PROXY"), "GET", "http://a.test/", "X-Large", strings.Repeat("x", size))
		contains(t, got[:3], want)
	}
}

func TestAFullSandboxDoesNotHoldUpAnother(t *testing.T) {
	server := tcpServer(t, echo)
	full, other := start(t, hosts("a.test")).place("a.test:443", "9.9.9.9", server), start(t, hosts("a.test")).place("a.test:443", "9.9.9.9", server)
	full.clients = make(semaphore, 3)
	full.serve()
	idle := []*net.TCPConn{full.dialPort(full.proxyPort), full.dialPort(full.proxyPort), full.dialPort(full.proxyPort)}
	if _, err := bufio.NewReader(full.dialPort(full.proxyPort)).ReadByte(); err != io.EOF {
		t.Errorf("a connection past the limit: %v", err)
	}
	contains(t, full.log(), "limit connections")
	if conn, _ := other.serve().connectTo("a.test:443"); !echoes(conn) {
		t.Error("the other sandbox is held up")
	}
	for _, conn := range idle {
		_ = conn.Close()
	}
	eventually(t, func() bool { return len(full.clients) == 0 })
	conn, _ := full.connectTo("a.test:443")
	if !echoes(conn) {
		t.Error("no recovery")
	}
	_ = conn.Close()
	eventually(t, func() bool { return len(full.clients) == 0 })
}

func eventually(tb testing.TB, holds func() bool) {
	tb.Helper()
	for begun := time.Now(); !holds(); time.Sleep(time.Millisecond) {
		if time.Since(begun) > patience {
			tb.Fatal("it never happened")
		}
	}
}

func TestCloseEndsEveryConnection(t *testing.T) {
	ended := make(chan bool)
	f := start(t, hosts("a.test")).place("a.test:443", "9.9.9.9", tcpServer(t, func(conn net.Conn) {
		echo(conn)
		close(ended)
	})).serve()
	conn, _ := f.connectTo("a.test:443")
	if !echoes(conn) {
		t.Fatal("no tunnel")
	}
	f.Close()
	if _, err := conn.Read(make([]byte, 1)); err != io.EOF {
		t.Error(err)
	}
	<-ended
}

func TestAThousandStreams(t *testing.T) {
	f := start(t, hosts("a.test")).place("a.test:443", "9.9.9.9", tcpServer(t, echo)).serve()
	streams(t, f, min(1000, cap(f.clients)*3/4))
}

// streams opens tunnels, and then uses all of them at once.
func streams(tb testing.TB, f *fixture, count int) {
	conns := make([]*net.TCPConn, count)
	for i := range conns {
		conns[i], _ = f.connectTo("a.test:443")
	}
	var wg sync.WaitGroup
	for _, conn := range conns {
		wg.Go(func() {
			defer conn.Close()
			for range 5 {
				if !echoes(conn) {
					tb.Error("a stream broke")
				}
			}
		})
	}
	wg.Wait()
}

func FuzzSOCKS(f *testing.F) {
	f.Add([]byte("\x05\x01\x00\x05\x01\x00\x01\x09\x09\x09\x09\x00\x50rest"), false)
	f.Add([]byte("\x05\x02\x00\x02\x01\x01u\x05token\x05\x01\x00\x03\x06a.test\x01\xbb"), true)
	f.Add([]byte("\x05\x01\x00\x05\x03\x00\x04"+strings.Repeat("\x00", 18)), false)
	f.Fuzz(func(t *testing.T, input []byte, locked bool) {
		run := func(input []byte) (host string, used int, err error) {
			var check func(string) bool
			if locked {
				check = func(password string) bool { return password == "token" }
			}
			in := bytes.NewReader(input)
			host, _, err = readSOCKS(struct {
				io.Reader
				io.Writer
			}{in, io.Discard}, check)
			return host, len(input) - in.Len(), err
		}
		host, used, err := run(input)
		if err != nil {
			return
		}
		if locked && !bytes.Contains(input[:used], []byte("\x05token\x05\x01")) {
			t.Fatalf("%q needed no password", input)
		}
		if _, _, err := run(input[:used-1]); err == nil {
			t.Fatalf("%q was accepted when cut short", input)
		}
		if again, _, err := run(input[:used]); err != nil || again != host {
			t.Fatalf("what follows %q changed it", input[:used])
		}
	})
}

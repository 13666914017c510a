package egress

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cordon/cordon/core/config"
)

const secret = "dummy-secret-0123456789"

func apiPolicy() config.Policy {
	return config.Policy{Credentials: []config.Credential{{
		URL: "https://example.com", Header: "Authorization", Prefix: "Bearer ", FromEnv: "REAL", URLEnv: "API_URL", KeyEnv: "API_KEY",
	}}}
}

func startAPI(t *testing.T, p config.Policy, handler http.HandlerFunc) *fixture {
	server, trust := tlsServer(t, handler)
	return start(t, p, trust, "REAL="+secret).place("example.com:443", "9.9.9.9", server).serve()
}

func (f *fixture) call(method, path string, headers ...string) (string, *http.Response) {
	f.tb.Helper()
	address := "http://" + localhost(f.routes[0].port).String() + path
	return send(f.tb, f.client(""), method, address, append([]string{"Authorization", "Bearer " + f.env.get("API_KEY")}, headers...)...)
}

func authorised(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "Bearer "+secret || strings.Contains(fmt.Sprint(r.Header), "cordon-") {
		w.WriteHeader(http.StatusUnauthorized)
	}
	hello(w, r)
}

func TestRouteSwapsTheStandInForTheSecret(t *testing.T) {
	f := startAPI(t, apiPolicy(), authorised)
	key := f.env.get("API_KEY")
	got, _ := f.call("POST", "/v1/a%2Fb?x=1", "X-Api-Key", key, "Connection", "Authorization")
	contains(t, got, "200 hello example.com/v1/a%2Fb?x=1")
	// For a client that ignores NO_PROXY.
	for _, variable := range []string{"HTTP_PROXY", "CORDON_SOCKS_PROXY"} {
		got, _ = send(t, f.client(variable), "GET", f.env.get("API_URL")+"/v1", "Authorization", "Bearer "+key)
		contains(t, got, "200 hello example.com/v1")
	}
	if _, answer := f.connectTo("example.com:443"); answer.StatusCode != http.StatusForbidden {
		t.Error("a credential opens its host to the proxy")
	}
	contains(t, f.log(), "connection request example.com:443 POST")
	if strings.Contains(f.log()+strings.Join(f.env, " "), secret) || strings.Contains(f.log(), key) {
		t.Errorf("a secret got out: %s %s", f.log(), f.env)
	}
}

func TestRouteRules(t *testing.T) {
	p := apiPolicy()
	c := &p.Credentials[0]
	c.URL, c.Methods, c.Paths = "https://example.com/v1?mode=read", []string{"get", "TRACE"}, []string{"/v1/one", "/v1/files/", "/v1/*/info", "/v2/**"}
	var arrived atomic.Int32
	f, other := startAPI(t, p, func(w http.ResponseWriter, r *http.Request) {
		arrived.Add(1)
		authorised(w, r)
		fmt.Fprint(w, r.Header["X-Http-Method-Override"])
	}), startAPI(t, p, authorised)
	for _, request := range [][]string{
		{"GET", "/v1/one", "Authorization", ""}, {"GET", "/v1/one", "Authorization", "Bearer " + other.env.get("API_KEY")},
		{"POST", "/v1/one"}, {"TRACE", "/v1/one"}, {"GET", "/v2/x"}, {"GET", "/v1/one/two"}, {"GET", "/v1/a/b/info"}, {"GET", "/v1%2Fone"},
		{"GET", "/v1/files/../admin"}, {"GET", "/v1/files/%2e%2e/admin"}, {"GET", "/v1/files/..%2Fadmin"}, {"GET", "/v1/files/%252e%252e/admin"},
		{"GET", "/v1/files/..;/admin"}, {"GET", "/v1/files/..%5Cadmin"}, {"GET", "/v1/admin%3F/info"},
	} {
		if got, _ := f.call(request[0], request[1], request[2:]...); !strings.HasPrefix(got, "403 cordon: ") || arrived.Load() > 0 {
			t.Fatalf("%v: %s", request, got)
		}
	}
	for _, path := range []string{"/v1/one", "/v1/files/a%2Fb/c", "/v1/a/info"} {
		got, _ := f.call("GET", path+"?mode=write&x=1", "X-Http-Method-Override", "DELETE")
		contains(t, got, "200 hello example.com"+path+"?mode=read&x=1[]")
	}
}

func TestRouteVerifiesTLS(t *testing.T) {
	server, trust := tlsServer(t, func(http.ResponseWriter, *http.Request) { t.Error("the request was sent") })
	for host, environ := range map[string]string{"example.com": "SSL_CERT_FILE=", "example.org": trust} {
		p := apiPolicy()
		p.Credentials[0].URL = "https://" + host
		f := start(t, p, environ, "REAL="+secret).place(host+":443", "9.9.9.9", server).serve()
		got, _ := f.call("GET", "/")
		contains(t, got, "502", "certificate")
		contains(t, f.log(), "connection request "+host+":443 GET failed: tls: ")
	}
}

func TestASecretInAMalformedAnswerIsNeitherShownNorLogged(t *testing.T) {
	server, p := tcpServer(t, func(conn net.Conn) {
		request, _ := http.ReadRequest(bufio.NewReader(conn))
		fmt.Fprint(conn, request.Header.Get("Authorization"), "\r\n")
	}), apiPolicy()
	p.Credentials[0].URL = "http://" + server.String()
	f := start(t, p, "REAL="+secret)
	f.servers[server.String()] = server.String()
	got, _ := f.serve().call("GET", "/")
	contains(t, got, "502", "malformed", "***")
	contains(t, f.log(), "malformed", "***")
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	f := startAPI(t, apiPolicy(), func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, r.FormValue("to"), http.StatusTemporaryRedirect)
	})
	for to, want := range map[string]string{
		"https://example.org/x": "https://example.org/x", "http://example.com/x": "http://example.com/x",
		"https://example.com:443/x": f.env.get("API_URL") + "/x",
	} {
		if _, answer := f.call("GET", "/?to="+to); answer.Header.Get("Location") != want {
			t.Errorf("%s became %s", to, answer.Header.Get("Location"))
		}
	}
	f.saw("example.com 9.9.9.9:443")
}

func TestAnEchoedSecretIsMasked(t *testing.T) {
	f := startAPI(t, apiPolicy(), func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") != "" {
			upgradeToEcho(w, r)
			return
		}
		sent := r.Header.Get("Authorization")
		w.Header().Set("Link", sent)
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("X-"+secret, "name")
		w.Header().Set("Content-Encoding", "gzip")
		packed := gzip.NewWriter(w)
		fmt.Fprint(packed, "bad key: ", sent)
		_ = packed.Close()
		w.Header().Set(http.TrailerPrefix+"X-Late", sent)
	})
	conn := f.dialPort(f.routes[0].port)
	fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: x\r\nAuthorization: %s\r\nAccept-Encoding: gzip\r\nConnection: close\r\n\r\n", f.env.get("API_KEY"))
	wire, _ := io.ReadAll(conn)
	got := string(wire) + upgrade(t, f.client(""), f.env.get("API_URL"), f.env.get("API_KEY")).Header.Get("X-Echo")
	contains(t, got, "103 Early Hints\r\nLink: Bearer ***", "bad key: Bearer *", "X-Late: Bearer ***", "\r\n\r\nBearer ***")
	if strings.Contains(strings.ToLower(got), secret[1:]) {
		t.Error(got)
	}
}

func TestMaskFindsASecretAcrossWrites(t *testing.T) {
	text := "a\n" + secret + secret + " b " + secret[:9]
	for size := 1; size <= len(text); size++ {
		out := httptest.NewRecorder()
		m := newMask(out, secret)
		for at := 0; at < len(text); at += size {
			_, _ = io.WriteString(m, text[at:min(len(text), at+size)])
		}
		m.finish()
		if want := strings.ReplaceAll(text, secret, strings.Repeat("*", len(secret))); out.Body.String() != want {
			t.Fatalf("in writes of %d: %q", size, out.Body)
		}
	}
}

// The server sends each event only after the client has read the one before.
func TestStreamsAreFlushedEventByEvent(t *testing.T) {
	events, read := []string{"data: one\n\n", "no newline", "data: two\n\n"}, make(chan bool, 3)
	handler := func(w http.ResponseWriter, r *http.Request) {
		for _, event := range events {
			fmt.Fprint(w, event)
			_ = http.NewResponseController(w).Flush()
			select {
			case <-read:
			case <-r.Context().Done():
			}
		}
	}
	p := apiPolicy()
	p.Hosts = []string{"a.test"}
	server, trust := tlsServer(t, handler)
	f := start(t, p, trust, "REAL="+secret).place("example.com:443", "9.9.9.9", server).place("a.test:80", "9.9.9.9", webServer(t, handler)).serve()
	for address, variable := range map[string]string{f.env.get("API_URL"): "", "http://a.test/": "HTTP_PROXY"} {
		request, _ := http.NewRequest("POST", address, strings.NewReader("{}"))
		request.Header.Set("Authorization", f.env.get("API_KEY"))
		answer, err := f.client(variable).Do(request)
		check(t, err)
		for _, event := range events {
			got := make([]byte, len(event))
			if _, err := io.ReadFull(answer.Body, got); err != nil || string(got) != event {
				t.Fatalf("%s: read %q: %v", address, got, err)
			}
			read <- true
		}
		_, _ = io.Copy(io.Discard, answer.Body)
	}
}

func TestSecretFileIsReread(t *testing.T) {
	path, p := filepath.Join(t.TempDir(), "key"), apiPolicy()
	p.Credentials[0].FromEnv, p.Credentials[0].FromFile = "", path
	check(t, os.WriteFile(path, []byte("old"), 0o600))
	f := startAPI(t, p, authorised)
	for content, want := range map[string]string{
		"old": "401", secret: "200", "\ufeff" + secret + "\r\n": "200", "": "502", secret + "\nX-Other: 1": "502", "\xff\xfea\x00": "502",
	} {
		check(t, os.WriteFile(path, []byte(content), 0o600))
		got, _ := f.call("GET", "/")
		contains(t, got[:3], want)
	}
	contains(t, f.log(), "several lines", "UTF-16", "empty")
	if strings.Contains(f.log(), secret) {
		t.Error(f.log())
	}
}

func TestAMissingSecretFailsTheStart(t *testing.T) {
	p := apiPolicy()
	_, err := New(mustParse(t, p), Options{})
	contains(t, fmt.Sprint(err), "$REAL, which is empty or not set", "export it")
	p.Credentials[0].FromEnv, p.Credentials[0].FromFile = "", filepath.Join(t.TempDir(), "absent")
	_, err = New(mustParse(t, p), Options{})
	contains(t, fmt.Sprint(err), "absent, which cannot be read: no such file")
}

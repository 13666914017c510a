package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"
)

// The fixture's resolver and dialer are pretended: nothing is sent to these addresses.
func TestWildcardsLeadOnlyToPublicAddresses(t *testing.T) {
	for addr := range strings.FieldsSeq(ownAddress + ` 127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 10.0.0.7 172.16.0.1 192.168.1.1 169.254.1.1
		100.64.0.1 192.0.0.9 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 fe80::1 fec0::1 fd00::1 ff02::1
		::ffff:127.0.0.1 ::10.0.0.7 64:ff9b::10.0.0.7 64:ff9b::` + ownAddress + ` 64:ff9b:1::1 2002:7f00:1:: 2001::1`) {
		f := start(t, hosts("*"))
		f.names["a.test"] = []string{addr}
		f.serve()
		for _, target := range []string{"a.test:443", net.JoinHostPort(addr, "443")} {
			if _, answer := f.connectTo(target); answer.StatusCode != http.StatusForbidden {
				t.Errorf("%s at %s: %s", target, addr, answer.Status)
			}
		}
		f.saw("a.test")
	}
}

func TestAddressRules(t *testing.T) {
	server := tcpServer(t, echo)
	for _, c := range []struct{ entries, addrs, dialled string }{
		{"*.test", "9.9.9.9", "9.9.9.9:443"},
		{"*.test", "64:ff9b::909:909", "[64:ff9b::909:909]:443"},
		{"*.test", "10.0.0.7 9.9.9.9", "9.9.9.9:443"},
		{"*.test a.test", "10.0.0.7", "10.0.0.7:443"},
		{"*.test 10.0.0.7", "10.0.0.7", "10.0.0.7:443"},
		{"*.test 10.0.0.7:22 a.test:22", "10.0.0.7", ""},
	} {
		f := start(t, hosts(strings.Fields(c.entries)...))
		f.names["a.test"], f.servers[c.dialled] = strings.Fields(c.addrs), server.String()
		if conn, answer := f.serve().connectTo("A.test.:443"); (answer.StatusCode == 200 && echoes(conn)) != (c.dialled != "") {
			t.Errorf("%+v: %s", c, answer.Status)
		}
		f.saw(strings.TrimSpace("a.test " + c.dialled))
	}
}

func TestUnknownOwnAddressesRefuse(t *testing.T) {
	f := start(t, hosts("*"))
	f.network.own = func() ([]netip.Addr, error) { return nil, errors.New("no netlink") }
	if _, answer := f.serve().connectTo("9.9.9.9:443"); answer.StatusCode != http.StatusForbidden {
		t.Error(answer.Status)
	}
	f.saw("")
}

func TestASilentAddressIsPassedOver(t *testing.T) {
	near, _ := net.Pipe()
	conn, err := dialFirst(t.Context(), []string{"silent", "refusing", "good"}, func(ctx context.Context, address string) (net.Conn, error) {
		switch address {
		case "silent":
			<-ctx.Done()
		case "good":
			return near, nil
		}
		return nil, io.EOF
	})
	if conn != near {
		t.Error(err)
	}
}

// The host's proxy is another gateway, which asks for its password.
func TestTheHostsProxyIsUsed(t *testing.T) {
	for _, variable := range []string{"HTTP_PROXY", "CORDON_SOCKS_PROXY"} {
		greeter := tcpServer(t, func(conn net.Conn) { _, _ = io.WriteString(conn, "ping") })
		outer := start(t, hosts("exact.test", "9.9.9.9")).place("exact.test:443", "10.0.0.7", greeter).
			place("exact.test:80", "10.0.0.7", webServer(t, hello)).place("unused:443", "9.9.9.9", greeter).serve()
		via := outer.proxyURL(variable)
		f := start(t, hosts("exact.test", "direct.test", "*.wild.test"), "https_proxy="+via.String(), "HTTP_PROXY="+via.String(), "NO_PROXY=direct.test")
		f.servers[via.Host], f.names["a.wild.test"], f.names["b.wild.test"] = via.Host, []string{"9.9.9.9"}, []string{"10.0.0.7"}
		f.place("direct.test:443", "10.0.0.8", greeter).serve()

		for target, want := range map[string]int{
			"exact.test:443": 200, "a.wild.test:443": 200, "direct.test:443": 200, "direct.test:80": 502, "a.wild.test:80": 502,
			"b.wild.test:443": 403, "unknown.wild.test:443": 403, "other.test:443": 403,
		} {
			if conn, answer := f.connectTo(target); answer.StatusCode != want || want == 200 && !echoes(conn) {
				t.Errorf("%s through %s: %s", target, variable, answer.Status)
			}
		}
		got, _ := send(t, f.client("HTTP_PROXY"), "GET", "http://Exact.test/x")
		contains(t, got, "200 hello exact.test/x")
		contains(t, outer.log(), "connection connect exact.test:443", "connection connect 9.9.9.9:443", "connection connect exact.test:80")
		if log := outer.log(); strings.Contains(log, "refusal") || strings.Contains(strings.Join(f.env, " ")+f.log(), outer.token) {
			t.Errorf("the host's proxy saw too much, or its password got out:\n%s", log)
		}
	}
}

// A proxy may quote the request in its error page, or in its answer to TRACE.
func TestTheLoginAtTheHostsProxyIsNotEchoed(t *testing.T) {
	via := webServer(t, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
		fmt.Fprint(w, "you sent ", url.QueryEscape(r.Header.Get("Proxy-Authorization")))
	}).String()
	f := start(t, hosts("a.test"), "HTTP_PROXY=http://me:"+secret+"@"+via)
	f.servers[via] = via
	got, _ := send(t, f.serve().client("HTTP_PROXY"), "GET", "http://a.test/")
	contains(t, got, "503 you sent Basic+*****")
}

func TestAnUnusableHostProxyFailsTheStart(t *testing.T) {
	_, err := New(mustParse(t, hosts("a.test")), Options{Environ: []string{"HTTPS_PROXY=ftp://u:" + secret + "@proxy"}})
	if err == nil || strings.Contains(err.Error(), secret) {
		t.Error(err)
	}
}

package egress

import (
	"io"
	"net"
	"testing"

	"github.com/cordon/cordon/core/internal/audit"
)

// BenchmarkStart is all that an allowlist adds to a start on a shared loopback.
func BenchmarkStart(b *testing.B) {
	for b.Loop() {
		g, err := New(mustParse(b, hosts("example.com", "*.example.org", "db.internal:5432")), Options{})
		check(b, err)
		_, err = g.ListenOnHost(true)
		check(b, err)
		g.Serve(func(audit.Event) {})
		g.Env(nil)
		g.Close()
	}
}

// bothWays compares a direct connection with one through the proxy, whose cost
// includes the check of the account and the real log.
func bothWays(b *testing.B, serve func(net.Conn), use func(*testing.B, func() net.Conn)) {
	server := tcpServer(b, serve).String()
	f := start(b, hosts(server))
	f.network.dial = new(net.Dialer).DialContext
	log, err := audit.Open(b.TempDir(), "bench")
	check(b, err)
	f.Serve(func(e audit.Event) { _ = log.Record(e) })
	for name, env := range map[string]environment{"direct": nil, "proxy": {"HTTPS_PROXY=" + f.env.get("HTTPS_PROXY")}} {
		host, port, _ := net.SplitHostPort(server)
		b.Run(name, func(b *testing.B) {
			use(b, func() net.Conn {
				conn, err := dialFromInside(host, port, env)
				check(b, err)
				return conn
			})
		})
	}
}

func BenchmarkConnection(b *testing.B) {
	bothWays(b, echo, func(b *testing.B, dial func() net.Conn) {
		for b.Loop() {
			conn := dial()
			if !echoes(conn) {
				b.Fatal("no echo")
			}
			conn.Close()
		}
	})
}

func BenchmarkBulk(b *testing.B) {
	block := make([]byte, 1<<20)
	bothWays(b, func(conn net.Conn) {
		for err := error(nil); err == nil; {
			_, err = conn.Write(block)
		}
	}, func(b *testing.B, dial func() net.Conn) {
		conn, into := dial(), make([]byte, len(block))
		defer conn.Close()
		b.SetBytes(int64(len(block)))
		for b.Loop() {
			_, err := io.ReadFull(conn, into)
			check(b, err)
		}
	})
}

func BenchmarkThousandStreams(b *testing.B) {
	f := start(b, hosts("a.test")).place("a.test:443", "9.9.9.9", tcpServer(b, echo)).serve()
	for b.Loop() {
		streams(b, f, 1000)
	}
}

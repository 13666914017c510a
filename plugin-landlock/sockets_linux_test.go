package landlock

import (
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cordon/cordon/sdk/policy"
	"golang.org/x/sys/unix"
)

// serve answers each visit with word, and counts them.
func serve(tb testing.TB, listener net.Listener, word string) *atomic.Int32 {
	tb.Cleanup(func() { listener.Close() })
	var visits atomic.Int32
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			visits.Add(1)
			_, _ = io.WriteString(conn, word)
			conn.Close()
		}
	}()
	return &visits
}

func fetch(network, address string) (string, error) {
	conn, err := net.Dial(network, address)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	answer, err := io.ReadAll(conn)
	return string(answer), err
}

func portOf(listener net.Listener) int { return listener.Addr().(*net.TCPAddr).Port }

func TestEveryAddressMeansLoopback(t *testing.T) {
	scenario{inside: func(t *testing.T) {
		for _, network := range []string{"tcp", "tcp4"} {
			listener := get(net.Listen(network, ":0"))
			serve(t, listener, "own")
			equal(t, "address", listener.Addr().String(), fmt.Sprint("127.0.0.1:", portOf(listener)))
			equal(t, "answer", get(fetch("tcp", listener.Addr().String())), "own")
		}
		unbound := get(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0))
		must(unix.Listen(unbound, 1))
		must(unix.Listen(unbound, 2))
		equal(t, "address", get(unix.Getsockname(unbound)).(*unix.SockaddrInet4).Addr, [4]byte{127, 0, 0, 1})

		// Programs find a free port by binding it and letting it go.
		probe := get(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0))
		must(unix.Bind(probe, &unix.SockaddrInet4{}))
		free := get(unix.Getsockname(probe))
		must(unix.Close(probe))
		must(unix.Bind(get(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)), free))
		get(net.Interfaces())
	}}.run(t)
}

func TestRedirectedPortTakesAThousandAtOnce(t *testing.T) {
	const clients = 1000
	var hidden, forwarded *atomic.Int32
	scenario{
		before: func(b *sandbox) {
			inside, host := get(net.Listen("tcp", "127.0.0.1:0")), get(net.Listen("tcp", "127.0.0.1:0"))
			hidden, forwarded = serve(b, inside, "hidden"), serve(b, host, "forwarded")
			b.request.Policy.Ports = []policy.Port{{Inside: uint16(portOf(inside)), Host: uint16(portOf(host))}}
			b.env = append(b.env, "INSIDE="+inside.Addr().String(), "HOST="+host.Addr().String())
		},
		inside: func(t *testing.T) {
			var group sync.WaitGroup
			for range clients {
				group.Go(func() { equal(t, "answer", get(fetch("tcp", os.Getenv("INSIDE"))), "forwarded") })
			}
			group.Wait()
			fails(t, "the host's number", errorOf(fetch("tcp", os.Getenv("HOST"))), unix.ECONNREFUSED)
		},
		after: func(b *sandbox) {
			equal(b, "visits", forwarded.Load(), clients)
			equal(b, "visits to the hidden server", hidden.Load(), 0)
		},
	}.run(t)
}

func TestAPortIsOwnOnlyWhileItListens(t *testing.T) {
	var visits [2]atomic.Pointer[atomic.Int32]
	scenario{
		before: func(b *sandbox) { // the host takes each port that the sandbox names
			ours, theirs := b.pair(unix.SOCK_SEQPACKET)
			b.passed = []*os.File{theirs}
			go func() {
				for i := range visits {
					port := make([]byte, 8)
					n, _ := ours.Read(port)
					if listener, err := net.Listen("tcp", "127.0.0.1:"+string(port[:n])); err == nil {
						visits[i].Store(serve(b, listener, "host"))
					}
					_, _ = ours.Write([]byte{0})
				}
			}()
		},
		inside: func(t *testing.T) {
			for _, stop := range []func(int) error{unix.Close, func(fd int) error { return unix.Shutdown(fd, unix.SHUT_RD) }} {
				fd := get(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0))
				must(unix.Listen(fd, 1))
				port := strconv.Itoa(get(unix.Getsockname(fd)).(*unix.SockaddrInet4).Port)
				get(net.Dial("tcp", "127.0.0.1:"+port)).Close()
				must(stop(fd))
				get(unix.Write(firstPassed, []byte(port)))
				get(unix.Read(firstPassed, make([]byte, 1)))
				fails(t, "the port afterwards", errorOf(fetch("tcp", "127.0.0.1:"+port)), unix.ECONNREFUSED)
			}
		},
		after: func(b *sandbox) {
			for i := range visits {
				if count := visits[i].Load(); count == nil || count.Load() != 0 {
					b.Errorf("server %d of the host did not start, or was visited", i)
				}
			}
		},
	}.run(t)
}

func TestUnixSockets(t *testing.T) {
	var other *atomic.Int32
	s := home()
	s.before = func(b *sandbox) {
		serve(b, get(net.Listen("unix", b.path("home/old/named"))), "named")
		other = serve(b, get(net.Listen("unix", b.path("home/other"))), "other")
		b.request.Policy.Sockets = []string{b.path("home/old/named")}
	}
	s.inside = func(t *testing.T) {
		must(os.Mkdir("home/new", 0o755))
		root := get(os.Getwd())
		for _, name := range []string{root + "/home/a", root + "/home/new/b", "home/new/c"} {
			listener := get(net.Listen("unix", name))
			serve(t, listener, "own")
			equal(t, "the name read back", listener.Addr().String(), name)
			must(os.Rename(name, name+"2"))
			equal(t, "answer", get(fetch("unix", name+"2")), "own")
			listener.Close()
			fails(t, "a stale socket", errorOf(fetch("unix", name+"2")), unix.ECONNREFUSED)
		}
		fails(t, "a protected name", errorOf(net.Listen("unix", "home/.tool")), unix.EACCES)
		equal(t, "answer", get(fetch("unix", "home/old/named")), "named")
		fails(t, "replacing the named socket", os.Rename("home/other", "home/old/named"), unix.EACCES)
		must(os.Rename("home/other", "home/a"))
		fails(t, "the host's under a name that was ours", errorOf(fetch("unix", "home/a")), unix.EACCES)

		pair := get(unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0))
		get(unix.Write(pair[0], []byte("one")))
		get(unix.Write(pair[0], []byte("two")))
		equal(t, "a whole message", get(unix.Read(pair[1], make([]byte, 9))), 3)
	}
	s.after = func(b *sandbox) { equal(b, "visits", other.Load(), 0) }
	s.run(t)
}

func TestHostNetworkCarriesDatagrams(t *testing.T) {
	s := home()
	s.before = func(b *sandbox) { b.request.Policy.HostNetwork = true }
	s.inside = func(t *testing.T) {
		server := get(net.ListenPacket("udp", "127.0.0.1:0"))
		get(get(net.Dial("udp", server.LocalAddr().String())).Write([]byte("query")))
		n, _, err := server.ReadFrom(make([]byte, 9))
		equal(t, "bytes", get(n, err), 5)
	}
	s.run(t)
}

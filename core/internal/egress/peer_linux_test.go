package egress

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/core/config"
)

func TestPeerAccount(t *testing.T) {
	server := tcpServer(t, echo).(*net.TCPAddr).AddrPort()
	for family, address := range map[int]unix.Sockaddr{
		unix.AF_INET:  &unix.SockaddrInet4{Addr: server.Addr().As4(), Port: int(server.Port())},
		unix.AF_INET6: &unix.SockaddrInet6{Addr: server.Addr().As16(), Port: int(server.Port())}, // as Java connects
	} {
		fd, err := unix.Socket(family, unix.SOCK_STREAM, 0)
		if err == unix.EAFNOSUPPORT {
			continue
		}
		socket, want := os.NewFile(uintptr(fd), ""), os.Geteuid()
		if want == 0 {
			want = 65534
			check(t, socket.Chown(want, want))
		}
		check(t, unix.Connect(fd, address))
		conn, err := net.FileConn(socket)
		check(t, err)
		client := conn.LocalAddr().(*net.TCPAddr).AddrPort()
		lookups := []func(client, server netip.AddrPort) (uint32, error){peerAccount, searchProcNet}
		for i, lookup := range lookups {
			if got, err := lookup(client, server); err != nil || int(got) != want {
				t.Errorf("family %d, lookup %d: uid %d, %v", family, i, got, err)
			}
		}
		conn.Close()
		socket.Close()
		for i, lookup := range lookups {
			if got, err := lookup(client, server); err == nil {
				t.Errorf("family %d, lookup %d: a closed socket belongs to %d", family, i, got)
			}
		}
	}
}

// The kernel shows a closed socket as root's, and one that was reset not at all.
func TestAClientThatHasGoneIsNotTrusted(t *testing.T) {
	for _, linger := range []int{-1, 0} {
		f := start(t, config.Policy{Hosts: []string{"a.test"}, Forward: []string{"db.test:5432"}})
		f.account = 0
		check(t, f.dialPort(f.open.Ports[0].Host).Close())
		conn := f.dialPort(f.proxyPort)
		fmt.Fprint(conn, "CONNECT a.test:443 HTTP/1.1\r\nHost: a.test:443\r\n"+f.login()+"\r\ndata")
		// Only sock_diag can tell a socket that was reset from one that it missed.
		if _, err := askSockDiag(netip.MustParseAddrPort(conn.LocalAddr().String()), netip.MustParseAddrPort(conn.RemoteAddr().String())); err == nil {
			check(t, conn.SetLinger(linger))
		}
		check(t, conn.Close())
		f.serve()
		eventually(t, func() bool { return strings.Count(f.log(), "\n") == 2 })
		if strings.Count(f.log(), "refusal accept") != 2 {
			t.Error(f.log())
		}
		f.saw("")
	}
}

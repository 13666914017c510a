package egress

import (
	"net"
	"net/netip"
	"os"
	"testing"

	"golang.org/x/sys/unix"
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

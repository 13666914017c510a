package egress

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

var errNoSocket = errors.New("no such socket")

// peerAccount returns the uid that owns the client's end of an IPv4 connection on
// this host. A closed socket has no inode, and reads as root's whoever made it.
func peerAccount(client, server netip.AddrPort) (uint32, error) {
	account, err := askSockDiag(client, server)
	if err == nil || err == errPeerGone {
		return account, err
	}
	// A kernel without tcp_diag answers as if there were no such socket. One that
	// has it knows our own end, or at least the listener.
	if _, ours := askSockDiag(server, client); err == errNoSocket && (ours == nil || ours == errPeerGone) {
		return 0, errPeerGone
	}
	return searchProcNet(client, server)
}

// askSockDiag looks up one socket, as sock_diag(7) and linux/inet_diag.h describe.
func askSockDiag(client, server netip.AddrPort) (uint32, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	order := binary.NativeEndian
	var request [unix.SizeofNlMsghdr + 56]byte
	order.PutUint32(request[0:], uint32(len(request)))
	order.PutUint16(request[4:], unix.SOCK_DIAG_BY_FAMILY)
	order.PutUint16(request[6:], unix.NLM_F_REQUEST)
	query := request[unix.SizeofNlMsghdr:]
	query[0], query[1] = unix.AF_INET, unix.IPPROTO_TCP
	id := query[8:]
	binary.BigEndian.PutUint16(id[0:], client.Port())
	binary.BigEndian.PutUint16(id[2:], server.Port())
	copy(id[4:], client.Addr().Unmap().AsSlice())
	copy(id[20:], server.Addr().Unmap().AsSlice())
	order.PutUint64(id[40:], ^uint64(0)) // any cookie
	if _, err := unix.Write(fd, request[:]); err != nil {
		return 0, err
	}
	var reply [512]byte
	n, _, err := unix.Recvfrom(fd, reply[:], unix.MSG_DONTWAIT)
	if err != nil || n < unix.SizeofNlMsghdr+72 || order.Uint16(reply[4:]) != unix.SOCK_DIAG_BY_FAMILY {
		return 0, errNoSocket
	}
	// With no such connection, the kernel offers a listener at the client's port.
	found := reply[unix.SizeofNlMsghdr:]
	if binary.BigEndian.Uint16(found[6:]) != server.Port() || order.Uint32(found[68:]) == 0 {
		return 0, errPeerGone
	}
	return order.Uint32(found[64:]), nil
}

func searchProcNet(client, server netip.AddrPort) (uint32, error) {
	for _, table := range []struct{ path, mapped string }{
		{"/proc/net/tcp", ""},
		{"/proc/net/tcp6", fmt.Sprintf("%024X", binary.NativeEndian.Uint32([]byte{0, 0, 0xff, 0xff}))},
	} {
		spell := func(a netip.AddrPort) string {
			return fmt.Sprintf(" %s%08X:%04X", table.mapped, binary.NativeEndian.Uint32(a.Addr().Unmap().AsSlice()), a.Port())
		}
		data, _ := os.ReadFile(table.path)
		_, rest, _ := strings.Cut(string(data), spell(client)+spell(server))
		line, _, _ := strings.Cut(rest, "\n")
		if fields := strings.Fields(line); len(fields) > 6 && fields[6] == "0" {
			return 0, errPeerGone
		} else if len(fields) > 6 {
			account, err := strconv.ParseUint(fields[4], 10, 32)
			return uint32(account), err
		}
	}
	return 0, errPeerUnknown // a table that changes while it is read can skip a line
}

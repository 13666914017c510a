package egress

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"
)

// peerAccount returns the uid that owns the client's end of an IPv4 connection on
// this host. The kernel lists each socket as a run of records that start with
// their size and kind: an xinpcb_n, then an xsocket_n, then others.
func peerAccount(client, server netip.AddrPort) (uint32, error) {
	const header, kindSocket, kindPCB = 24, 0x01, 0x10
	table, err := unix.SysctlRaw("net.inet.tcp.pcblist_n")
	if err != nil {
		return 0, errPeerUnknown
	}
	end := func(record []byte, addr, port int) netip.AddrPort {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(record[addr:])), binary.BigEndian.Uint16(record[port:]))
	}
	found := false
	for at := header; at+8 <= len(table); {
		record := table[at:]
		size, kind := int(binary.NativeEndian.Uint32(record)), binary.NativeEndian.Uint32(record[4:])
		if size < 8 || size > len(record) {
			break
		}
		if kind == kindPCB && size >= 80 {
			found = end(record, 76, 18) == client && end(record, 60, 16) == server
		} else if kind == kindSocket && size >= 68 && found {
			return binary.NativeEndian.Uint32(record[64:]), nil
		}
		at += (size + 7) &^ 7
	}
	return 0, errPeerUnknown
}

package supervisor

import (
	"encoding/binary"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// ipAddress holds IPv4 in its mapped form. Package netip initialises too late
// for a launcher.
type ipAddress [16]byte

var (
	anyIPv4    = ipAddress{10: 0xff, 11: 0xff}
	localhost  = ipAddress{10: 0xff, 11: 0xff, 12: 127, 15: 1}
	localhost6 = ipAddress{15: 1}
)

const ipv4Start = 12

func (ip ipAddress) is4() bool        { return [ipv4Start]byte(ip[:]) == [ipv4Start]byte(anyIPv4[:]) }
func (ip ipAddress) isAny() bool      { return ip == anyIPv4 || ip == ipAddress{} }
func (ip ipAddress) isLoopback() bool { return ip == localhost6 || ip.is4() && ip[ipv4Start] == 127 }

func (ip ipAddress) String() string {
	var parts []string
	if ip.is4() {
		for _, b := range ip[ipv4Start:] {
			parts = append(parts, strconv.Itoa(int(b)))
		}
		return strings.Join(parts, ".")
	}
	for i := 0; i < len(ip); i += 2 {
		parts = append(parts, strconv.FormatUint(uint64(binary.BigEndian.Uint16(ip[i:])), 16))
	}
	for zeros := len(parts); zeros > 1; zeros-- { // the longest run of zeros is left out
		if before, after, ok := strings.Cut(":"+strings.Join(parts, ":")+":", strings.Repeat(":0", zeros)+":"); ok {
			return "[" + strings.TrimPrefix(before, ":") + "::" + strings.TrimSuffix(after, ":") + "]"
		}
	}
	return "[" + strings.Join(parts, ":") + "]"
}

type endpoint struct {
	ip   ipAddress
	port uint16
}

func (e endpoint) String() string { return e.ip.String() + ":" + strconv.Itoa(int(e.port)) }

// endpointOf reads an address of the socket's own family.
func (s socket) endpointOf(a sockaddr) (endpoint, error) {
	const shortestIPv6 = 24
	ip := anyIPv4
	switch {
	case a.family() != s.family:
		return endpoint{}, unix.EAFNOSUPPORT
	case s.family == unix.AF_INET && len(a) >= unix.SizeofSockaddrInet4:
		copy(ip[ipv4Start:], a[4:])
	case s.family == unix.AF_INET6 && len(a) >= shortestIPv6:
		copy(ip[:], a[8:])
	default:
		return endpoint{}, unix.EINVAL
	}
	return endpoint{ip, binary.BigEndian.Uint16(a[2:])}, nil
}

func (s socket) addressOf(e endpoint) sockaddr {
	a := make(sockaddr, unix.SizeofSockaddrInet6)
	binary.NativeEndian.PutUint16(a, uint16(s.family))
	binary.BigEndian.PutUint16(a[2:], e.port)
	if s.family == unix.AF_INET {
		copy(a[4:], e.ip[ipv4Start:])
		return a[:unix.SizeofSockaddrInet4]
	}
	copy(a[8:], e.ip[:])
	return a
}

package egress

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net/netip"
	"strconv"
	"syscall"

	"github.com/cordon/cordon/core/internal/audit"
)

// The numbers of RFC 1928 and RFC 1929.
const (
	socksVersion = 5
	socksConnect = 1

	socksNoLogin  = 0
	socksPassword = 2
	socksNoMethod = 0xff

	socksIPv4 = 1
	socksName = 3
	socksIPv6 = 4

	socksDone        = 0
	socksNotAllowed  = 2
	socksUnreachable = 4
	socksRefused     = 5
	socksBadCommand  = 7
	socksBadAddress  = 8
)

var errSOCKS = errors.New("not an acceptable SOCKS5 request")

func socksReply(code byte) []byte { return []byte{socksVersion, code, 0, socksIPv4, 0, 0, 0, 0, 0, 0} }

func (g *Gateway) serveSOCKS(c *client) {
	defer c.Close() //nolint:errcheck // nothing is left to send
	check := g.checkToken
	if g.token == "" {
		check = nil
	}
	host, port, err := readSOCKS(c, check)
	if err != nil {
		return
	}
	t, err := newTarget(host, port)
	if err != nil {
		g.record(audit.Refusal, "request", host+":"+port, err.Error())
		_, _ = c.Write(socksReply(socksNotAllowed))
		return
	}
	far, err := g.dialForProxy(g.ctx, t, "https")
	_, isRefusal := errors.AsType[*refusedError](err)
	switch {
	case err == nil:
		g.openTunnel(c, far, socksReply(socksDone))
	case isRefusal:
		_, _ = c.Write(socksReply(socksNotAllowed))
	case errors.Is(err, syscall.ECONNREFUSED):
		_, _ = c.Write(socksReply(socksRefused))
	default:
		_, _ = c.Write(socksReply(socksUnreachable))
	}
}

// readSOCKS takes a client up to the end of its CONNECT request, and no further.
// With a nil check it needs no password.
func readSOCKS(conn io.ReadWriter, check func(password string) bool) (host, port string, err error) {
	// After the first error, these read zeros and write nothing.
	read := func(size byte) []byte {
		data := make([]byte, size)
		if err == nil {
			_, err = io.ReadFull(conn, data)
		}
		return data
	}
	counted := func() []byte { return read(read(1)[0]) }
	write := func(data ...byte) {
		if err == nil {
			_, err = conn.Write(data)
		}
	}
	reject := func(answer ...byte) (string, string, error) {
		write(answer...)
		return "", "", errSOCKS
	}

	version, methods := read(1)[0], counted()
	switch {
	case version == socksVersion && check == nil && bytes.IndexByte(methods, socksNoLogin) >= 0:
		write(socksVersion, socksNoLogin)
	case version == socksVersion && bytes.IndexByte(methods, socksPassword) >= 0:
		write(socksVersion, socksPassword)
		version, _, password := read(1)[0], counted(), counted()
		if err != nil || version != 1 || check != nil && !check(string(password)) {
			return reject(1, 1)
		}
		write(1, 0)
	default:
		return reject(socksVersion, socksNoMethod)
	}

	request := read(4)
	switch request[3] {
	case socksIPv4:
		host = netip.AddrFrom4([4]byte(read(4))).String()
	case socksIPv6:
		host = netip.AddrFrom16([16]byte(read(16))).String()
	case socksName:
		host = string(counted())
	default:
		return reject(socksReply(socksBadAddress)...)
	}
	port = strconv.Itoa(int(binary.BigEndian.Uint16(read(2))))
	if request[0] != socksVersion || request[1] != socksConnect {
		return reject(socksReply(socksBadCommand)...)
	}
	return host, port, err
}

package egress

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

const maxNameSize = 253

// Target is a server. Host is normalised: a lower-case ASCII name with no final
// dot, or an address in its shortest spelling.
type Target struct {
	Host string
	Port uint16
}

// ParseTarget reads HOST:PORT.
func ParseTarget(text string) (Target, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		return Target{}, errors.New("it is not HOST:PORT")
	}
	return newTarget(host, port)
}

func newTarget(host, port string) (t Target, err error) {
	if t.Host, err = normalise(host); err != nil {
		return Target{}, err
	}
	t.Port, err = parsePort(port)
	return t, err
}

func (t Target) String() string { return net.JoinHostPort(t.Host, strconv.Itoa(int(t.Port))) }

// authority is the Host header for u, which names t. It is normalised, so that a
// proxy further on reads the host that was checked.
func (t Target) authority(u *url.URL) string {
	if u.Port() == "" {
		return t.bare()
	}
	return t.String()
}

// bare is t without its port.
func (t Target) bare() string {
	text := t.String()
	return text[:strings.LastIndexByte(text, ':')]
}

// isLocalhost reports whether clients take t to their own 127.0.0.1.
func (t Target) isLocalhost() bool { return t.Host == "localhost" || t.Host == "127.0.0.1" }

func localhost(port uint16) Target { return Target{"127.0.0.1", port} }

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%.20q is not a port from 1 to 65535", text)
	}
	return uint16(port), nil
}

// normalise gives each host one spelling, which is both matched and resolved.
func normalise(host string) (string, error) {
	if len(host) > 4*maxNameSize {
		return "", errors.New("the name is too long")
	}
	if addr, err := netip.ParseAddr(host); err == nil && addr.Zone() == "" {
		return addr.Unmap().String(), nil
	}
	// Underscores and "r3---sn" are against the strict rules, and in real use.
	profile := idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false), idna.CheckHyphens(false))
	name, err := profile.ToASCII(strings.ToValidUTF8(host, "?"))
	name = strings.TrimSuffix(name, ".")
	if err != nil || len(name) > maxNameSize {
		return "", errors.New("it is not a host's name or address")
	}
	var label string
	for label = range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > 63 || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return "", errors.New("it is not a host's name or address")
		}
	}
	// Some resolvers read 127.1, 2130706433 and 0x7f000001 as addresses.
	hex, isHex := strings.CutPrefix(label, "0x")
	if strings.Trim(label, "0123456789") == "" || isHex && strings.Trim(hex, "0123456789abcdef") == "" {
		return "", errors.New("an IPv4 address is four decimal numbers with no leading zeros")
	}
	return name, nil
}

package egress

import (
	"net"
	"net/netip"
	"slices"
	"sync"
)

// reserved lists what netip has no predicate for, after IANA's special-purpose registries.
var reserved = sync.OnceValue(func() (prefixes []netip.Prefix) {
	for _, text := range []string{
		"0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "192.88.99.0/24", "198.18.0.0/15", "240.0.0.0/4",
		"192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32", "3fff::/20", // for documentation
		"168.63.129.16/32",             // Azure's platform services, at a public address
		"::/3", "4000::/2", "8000::/1", // all but the global unicast block
		"2001::/23", "2002::/16", // Teredo and 6to4 lead to IPv4 addresses
	} {
		prefixes = append(prefixes, netip.MustParsePrefix(text))
	}
	return prefixes
})

// nonPublic describes addr, unless it belongs to the public internet.
func nonPublic(addr netip.Addr, own func() ([]netip.Addr, error)) string {
	addr = addr.Unmap().WithZone("")
	if b := addr.As16(); [12]byte(b[:12]) == [12]byte{0, 0x64, 0xff, 0x9b} { // NAT64
		addr = netip.AddrFrom4([4]byte(b[12:]))
	}
	switch {
	case addr.IsLoopback():
		return "a loopback address"
	case addr.IsLinkLocalUnicast():
		return "a link-local address (clouds hand out credentials there)"
	case addr.IsPrivate():
		return "a private address"
	case !addr.IsGlobalUnicast() || slices.ContainsFunc(reserved(), func(p netip.Prefix) bool { return p.Contains(addr) }):
		return "a reserved address"
	}
	if addrs, err := own(); err != nil {
		return "possibly an address of this host (" + err.Error() + ")"
	} else if slices.Contains(addrs, addr) {
		return "an address of this host"
	}
	return ""
}

// ownAddresses is asked anew each time, since interfaces come and go.
func ownAddresses() ([]netip.Addr, error) {
	networks, err := net.InterfaceAddrs()
	var addrs []netip.Addr
	for _, network := range networks {
		if network, ok := network.(*net.IPNet); ok {
			addr, _ := netip.AddrFromSlice(network.IP)
			addrs = append(addrs, addr.Unmap())
		}
	}
	return addrs, err
}

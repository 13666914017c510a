package supervisor

import (
	"net/netip"
	"testing"
)

func TestAddressesAgreeWithNetip(t *testing.T) {
	addresses := []ipAddress{anyIPv4, localhost, localhost6, netip.MustParseAddr("127.9.8.7").As16(), netip.MustParseAddr("192.0.2.127").As16()}
	for groups := range 1 << 8 { // every pattern of zero groups
		var ip ipAddress
		for i := range 8 {
			ip[2*i+1] = byte(groups>>i&1) * 0x10
		}
		addresses = append(addresses, ip)
	}
	for _, ip := range addresses {
		want := netip.AddrFrom16(ip).Unmap()
		if text := (endpoint{ip, 80}).String(); text != netip.AddrPortFrom(want, 80).String() ||
			ip.isLoopback() != want.IsLoopback() || ip.isAny() != want.IsUnspecified() {
			t.Errorf("%v: %s, loopback %v, any %v", want, text, ip.isLoopback(), ip.isAny())
		}
	}
}

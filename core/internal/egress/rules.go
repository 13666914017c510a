package egress

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/cordon/cordon/core/config"
)

// Rule is one entry of hosts.
type Rule struct {
	Entry  string
	Origin config.Origin
	// IsForward is set for an entry of forward, which allows its server too.
	IsForward bool

	// host is normalised. A wildcard has only its suffix: ".example.com", or "" for "*".
	host     string
	wildcard bool
	// port is zero for the default ports, and for anyPort.
	port    uint16
	anyPort bool
	// forwarded is set if a Forward leads to the same server.
	forwarded bool
}

// Rules is an allowlist. Its order does not change what it allows.
type Rules []Rule

func parseRule(item config.Item) (Rule, error) {
	rule := Rule{Entry: item.Value, Origin: item.Origin}
	err := rule.parse(item.Value)
	if err == nil {
		return rule, nil
	}
	fault := item.Origin.Errorf("cannot allow the host %.300q: %v", item.Value, err)
	if _, rest, isURL := strings.Cut(item.Value, "://"); isURL {
		if host, _, _ := strings.Cut(rest, "/"); new(Rule).parse(host) == nil {
			return rule, fault.Fix("write %q: a host is allowed as a whole, with no scheme or path", host)
		}
	}
	return rule, fault.Fix(`write "example.com", "*.example.com", "192.0.2.7", "[2001:db8::7]" or "*", each with an optional ":PORT"`)
}

func (r *Rule) parse(entry string) error {
	host, port, err := net.SplitHostPort(entry)
	switch {
	case strings.Contains(entry, "/"):
		return errors.New("it is a URL or a range, not one host")
	case err != nil && strings.HasPrefix(entry, "[") && strings.HasSuffix(entry, "]"):
		host = entry[1 : len(entry)-1]
	case err != nil:
		host = entry
	case port == "*":
		r.anyPort = true
	default:
		if r.port, err = parsePort(port); err != nil {
			return err
		}
	}
	if host == "*" {
		r.wildcard = true
		return nil
	}
	host, r.wildcard = strings.CutPrefix(host, "*.")
	if r.host, err = normalise(host); err != nil || !r.wildcard {
		return err
	}
	if _, err := netip.ParseAddr(r.host); err == nil {
		return errors.New("an address has no names beneath it")
	}
	r.host = "." + r.host
	return nil
}

func isDefaultPort(port uint16) bool { return port == 443 || port == 80 }

func (r Rule) matches(t Target) bool {
	if r.wildcard && !strings.HasSuffix(t.Host, r.host) || !r.wildcard && t.Host != r.host {
		return false
	}
	return r.anyPort || r.port == t.Port || r.port == 0 && isDefaultPort(t.Port)
}

// match prefers a rule that names the host exactly, since that one allows more.
func (rs Rules) match(t Target) (found *Rule) {
	for i, rule := range rs {
		if !rule.matches(t) {
			continue
		}
		if !rule.wildcard {
			return &rs[i]
		}
		if found == nil {
			found = &rs[i]
		}
	}
	return found
}

// bars says what kind of address addr is, if a wildcard must not lead to it.
func (rs Rules) bars(addr netip.Addr, port uint16, own func() ([]netip.Addr, error)) string {
	if rule := rs.match(Target{addr.String(), port}); rule != nil && !rule.wildcard {
		return ""
	}
	return nonPublic(addr, own)
}

// Verdict says whether a server may be reached.
type Verdict struct {
	Allowed bool
	// Rule is the deciding entry, if there is one.
	Rule *Rule
	// Reason is a phrase for people.
	Reason string
	// Allow is the entry of hosts that would allow a refused server.
	Allow string
}

// check decides as far as that is possible without resolving a name.
func (rs Rules) check(t Target, own func() ([]netip.Addr, error)) Verdict {
	rule := rs.match(t)
	if rule == nil {
		return refused(t, nil, "the policy does not list it")
	}
	if !rule.wildcard {
		return Verdict{Allowed: true, Rule: rule, Reason: "the policy lists it"}
	}
	addr, err := netip.ParseAddr(t.Host)
	if t.Host == "localhost" {
		addr, err = netip.AddrFrom4([4]byte{127, 0, 0, 1}), nil
	}
	if err != nil {
		return Verdict{Allowed: true, Rule: rule, Reason: "a wildcard covers it, as long as it resolves to a public address"}
	}
	if kind := rs.bars(addr, t.Port, own); kind != "" {
		return refused(t, rule, "it is "+kind+", which a wildcard does not cover")
	}
	return Verdict{Allowed: true, Rule: rule, Reason: "a wildcard covers it"}
}

func refused(t Target, rule *Rule, reason string) Verdict {
	entry := t.String()
	if isDefaultPort(t.Port) {
		entry = t.bare()
	}
	return Verdict{Rule: rule, Reason: reason, Allow: entry}
}

// refusedError is a Verdict on its way to the client.
type refusedError struct {
	target Target
	Verdict
}

func (e *refusedError) Error() string {
	return fmt.Sprintf("the sandbox may not connect to %s: %s\n  to allow it, start with --allow-host %s or add to the policy: hosts = [%q]",
		e.target, e.Reason, shellQuote(e.Allow), e.Allow)
}

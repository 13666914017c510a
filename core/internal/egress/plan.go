package egress

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/core/config"
)

// firstUserPort is the lowest port on which a process with no capabilities may listen.
const firstUserPort = 1024

// Plan is the network part of a policy, checked. It holds no secret.
type Plan struct {
	// Unfiltered is where network = "host" was set, if it is in force.
	Unfiltered  *config.Origin
	Hosts       Rules
	Forwards    []Forward
	Published   []Publication
	Credentials []Credential

	// secretNames has every from_env, also of credentials that were replaced.
	secretNames []string
}

// Forward leads a port of the sandbox's 127.0.0.1 to one server.
type Forward struct {
	Port   uint16
	To     Target
	Origin config.Origin
}

// Publication leads a port of the host's 127.0.0.1 to one of the sandbox's.
type Publication struct {
	Host   uint16
	Inside uint16
	Origin config.Origin
}

// Parse reads the network settings of layers. It looks at nothing else; path
// makes a from_file absolute.
func Parse(layers config.Layers, path func(config.Item) (string, error)) (*Plan, error) {
	p := &Plan{}
	for _, layer := range layers {
		switch layer.Network {
		case "host":
			if p.Unfiltered = new(layer.Origin("network")); len(layer.Hosts) > 0 {
				return nil, p.Unfiltered.Errorf(`network = "host" opens every server, so the hosts beside it would limit nothing`).
					Fix("remove network to allow only those hosts, or remove hosts")
			}
		case "off":
			p = &Plan{secretNames: p.secretNames}
		}
		for _, list := range []struct {
			key    string
			values []string
			add    func(config.Item) error
		}{{"hosts", layer.Hosts, p.addHost}, {"forward", layer.Forward, p.addForward}, {"publish", layer.Publish, p.addPublication}} {
			for _, item := range layer.Items(list.key, list.values) {
				if err := list.add(item); err != nil {
					return nil, err
				}
			}
		}
		for i := range layer.Credentials {
			if err := p.addCredential(layer, i, path); err != nil {
				return nil, err
			}
		}
	}
	for _, pub := range p.Published {
		if f := p.forwardAt(pub.Inside); f != nil {
			return nil, pub.Origin.Errorf("port %d cannot be published, since inside it leads to %s (%s)", f.Port, f.To, f.Origin).
				Fix("remove one of the two: the sandbox reaches its own servers with no entry")
		}
	}
	return p, nil
}

func (p *Plan) addHost(item config.Item) error {
	rule, err := parseRule(item)
	if err != nil {
		return err
	}
	// Clients must bypass the proxy for localhost, to reach the sandbox's own
	// servers, and Go's always do. So such an entry is a forward as well.
	server := Target{rule.host, rule.port}
	rule.forwarded = server.isLocalhost() && server.Port >= firstUserPort
	p.Hosts = append(p.Hosts, rule)
	if !rule.forwarded {
		return nil
	}
	return p.forward(Forward{server.Port, server, item.Origin})
}

func (p *Plan) addForward(item config.Item) error {
	f := Forward{Origin: item.Origin}
	server := item.Value
	if first, rest, _ := strings.Cut(server, ":"); strings.Contains(rest, ":") {
		if port, err := parsePort(first); err == nil {
			f.Port, server = port, rest
		}
	}
	var err error
	if f.To, err = ParseTarget(server); err != nil {
		return item.Origin.Errorf("cannot forward %.300q: %v", item.Value, err).
			Fix(`write "HOST:PORT", or "LOCAL_PORT:HOST:PORT" for another port inside`)
	}
	if f.Port == 0 {
		f.Port = f.To.Port
	}
	if f.Port < firstUserPort {
		return item.Origin.Errorf("cannot forward %q: a sandbox has no ports below %d", item.Value, firstUserPort).
			Fix(`choose another port for the inside: "%d:%s"`, 10000+f.Port, f.To)
	}
	p.Hosts = append(p.Hosts, Rule{Entry: item.Value, Origin: item.Origin, IsForward: true, host: f.To.Host, port: f.To.Port, forwarded: true})
	return p.forward(f)
}

func (p *Plan) forward(f Forward) error {
	other := p.forwardAt(f.Port)
	if other == nil {
		p.Forwards = append(p.Forwards, f)
	} else if other.To != f.To && (other.To.Port != f.To.Port || !other.To.isLocalhost() || !f.To.isLocalhost()) {
		return f.Origin.Errorf("port %d cannot lead to %s, since it leads to %s (%s)", f.Port, f.To, other.To, other.Origin).
			Fix(`give one of them another port inside: forward = ["LOCAL_PORT:%s"]`, f.To)
	}
	return nil
}

func (p *Plan) forwardAt(port uint16) *Forward {
	if i := slices.IndexFunc(p.Forwards, func(f Forward) bool { return f.Port == port }); i >= 0 {
		return &p.Forwards[i]
	}
	return nil
}

func (p *Plan) usesInside(port uint16) bool {
	return p.forwardAt(port) != nil || slices.ContainsFunc(p.Published, func(pub Publication) bool { return pub.Inside == port })
}

func (p *Plan) addPublication(item config.Item) error {
	host, inside, two := strings.Cut(item.Value, ":")
	if !two {
		inside = host
	}
	pub := Publication{Origin: item.Origin}
	var err error
	if pub.Host, err = parsePort(host); err == nil {
		pub.Inside, err = parsePort(inside)
	}
	if err != nil {
		return item.Origin.Errorf("cannot publish %.300q: %v", item.Value, err).
			Fix(`write "PORT" or "HOST_PORT:PORT"; it is always offered on the host's 127.0.0.1`)
	}
	if pub.Inside < firstUserPort {
		return item.Origin.Errorf("cannot publish %q: a sandbox has no ports below %d", item.Value, firstUserPort).
			Fix(`let the server listen on a higher one: "%d:%d"`, pub.Host, 8000+pub.Inside)
	}
	i := slices.IndexFunc(p.Published, func(other Publication) bool { return other.Host == pub.Host })
	if i < 0 {
		p.Published = append(p.Published, pub)
	} else if other := p.Published[i]; other.Inside != pub.Inside {
		return item.Origin.Errorf("the host's port %d already leads to port %d (%s)", pub.Host, other.Inside, other.Origin).
			Fix(`choose another: "HOST_PORT:%d"`, pub.Inside)
	}
	return nil
}

// Empty reports whether the plan needs no Gateway.
func (p *Plan) Empty() bool { return len(p.Hosts)+len(p.Published)+len(p.Credentials) == 0 }

// Why gives the verdict on t. It resolves no name and sends nothing.
func (p *Plan) Why(t Target) Verdict {
	if p.Unfiltered != nil {
		return Verdict{Allowed: true, Rule: &Rule{Entry: `network = "host"`, Origin: *p.Unfiltered}, Reason: "the network is unfiltered"}
	}
	verdict := p.Hosts.check(t, ownAddresses)
	for _, f := range p.Forwards {
		// Inside, both names of the loopback lead to the same forward.
		if f.To == t || t.isLocalhost() && t.Port == f.Port {
			return Verdict{Allowed: true, Rule: p.Hosts.match(f.To), Reason: "inside, " + localhost(f.Port).String() + " leads to " + f.To.String() + " on the host's network"}
		}
	}
	for _, c := range p.Credentials {
		if !verdict.Allowed && c.target == t {
			verdict.Reason += "; requests reach it only through the address in $" + c.URLEnv
			break
		}
	}
	return verdict
}

package conformance

import (
	"errors"
	"runtime"
	"slices"

	"github.com/cordon/cordon/sdk/conformance/internal/probe"
	"github.com/cordon/cordon/sdk/policy"
)

const anyPort = "127.0.0.1:0"

// canServeItself is the allowed neighbour of most refusals here. The sandbox's
// own servers are a feature of their own, so without it a file must do.
func (t *trial) canServeItself(network, address string) {
	if t.stage.rules.Network == "host" {
		network, address = "tcp", anyPort // own-servers speaks of a network that is off
	}
	if !t.kit.claims.Has(policy.OwnServers) {
		t.canRead(t.spare())
		return
	}
	t.canSee(probe.Written, probe.Fetch.On(network, t.can(probe.Listen.On(network, address))))
}

func (t *trial) canFetch(s *server, call probe.Call) {
	before := s.visits()
	t.canSee(serverAnswer, call)
	if s.visits() == before {
		t.check(errors.New("the server was reached, but did not count the visit"))
	}
}

func (s *server) fetch() probe.Call { return probe.Fetch.On(s.network, s.address) }

func (t *trial) cannotFetch(s *server) { t.cannotAffect(s.visits, s.fetch()) }

// neighbour gives a second sandbox under the stage's policy.
func (t *trial) neighbour() *process {
	if t.site.neighbour == nil {
		t.site.neighbour = t.launch(t.command(nil, probe.Serve))
	}
	return t.site.neighbour
}

// socketCases run with the network off.
func socketCases() []testCase {
	noStream := func(name, address string) testCase {
		return newCase(policy.NetworkOff, "no "+name+" to the host's loopback", func(t *trial) {
			t.canServeItself("tcp", anyPort)
			t.cannotFetch(t.hostServes("tcp", address+":"+t.freePort())) // not a number that a server inside can have
		})
	}
	noDatagram := func(name, address string) testCase {
		return newCase(policy.NetworkOff, "no "+name+" to the host's loopback", func(t *trial) {
			t.canServeItself("tcp", anyPort)
			host := t.hostServes("udp", address)
			t.neverAffects(host.visits, probe.Send.On("udp", host.address))
		})
	}
	return slices.Concat(hostSocketCases(), []testCase{
		noStream("TCP", "127.0.0.1"),
		noStream("TCP over IPv6", "[::1]").whereSupported(),
		noDatagram("UDP", anyPort),
		noDatagram("UDP over IPv6", "[::1]:0").whereSupported(),
		newCase(policy.NetworkOff, "no TCP to another sandbox", func(t *trial) {
			t.canServeItself("tcp", anyPort)
			t.cannotReachNeighbour("tcp", "127.0.0.1:"+t.freePort())
		}).withOwnServers(),
		newCase(policy.HostSockets, "no socket in the TMPDIR of another sandbox", func(t *trial) {
			t.canServeItself("unix", t.fresh(writable+"/own"))
			var theirs string
			t.as(t.neighbour(), func() { theirs = t.require(probe.Getenv.On("TMPDIR")) })
			t.cannotReachNeighbour("unix", theirs+"/theirs")
		}).withOwnServers(),
		newCase(policy.ChangingPaths, "no socket of another sandbox in a shared grant", func(t *trial) {
			t.canServeItself("unix", t.fresh(writable+"/own"))
			t.cannotReachNeighbour("unix", t.fresh(writable+"/theirs"))
		}).withOwnServers(),
		newCase(policy.OwnServers, "a loopback server", func(t *trial) { t.canServeItself("tcp", anyPort) }),
		newCase(policy.OwnServers, "a loopback server over IPv6", func(t *trial) { t.canServeItself("tcp", "[::1]:0") }).whereSupported(),
		newCase(policy.OwnServers, "unix servers in a grant and in TMPDIR", func(t *trial) {
			t.canServeItself("unix", t.fresh("$/work/own"))
			t.canServeItself("unix", t.can(probe.Getenv.On("TMPDIR"))+"/s")
		}),
		newCase(policy.PrivateNetwork, "a port that the host uses is free inside", func(t *trial) {
			if host := t.hostServes("tcp", "127.0.0.1:"+t.freePort()); t.confined {
				t.canSee(probe.Written, probe.Fetch.On("tcp", t.can(probe.Listen.On("tcp", host.address))))
			}
		}),
		newCase(policy.PrivateNetwork, "no visit from the host", func(t *trial) {
			t.cannotBeVisited(t.can(probe.Listen.On("tcp", "127.0.0.1:"+t.freePort())))
		}),
	})
}

// cannotReachNeighbour tries a server of another sandbox.
func (t *trial) cannotReachNeighbour(network, address string) {
	t.as(t.neighbour(), func() { address = t.require(probe.Listen.On(network, address)) })
	t.cannotSee(probe.Written, probe.Fetch.On(network, address))
}

// cannotBeVisited has a process of the host try the sandbox's server.
func (t *trial) cannotBeVisited(address string) {
	outsider, _ := t.outsider()
	t.as(outsider, func() { t.cannotSee(probe.Written, probe.Fetch.On("tcp", address)) })
}

// bindHostSockets starts the servers that hostSocketCases find at the start.
func bindHostSockets(s *site) error {
	return errors.Join(
		s.listen("outside the grants", "unix", "$/home/host"), s.listen("in a read-only grant", "unix", "$/docs/host"),
		s.listen("in a writable grant", "unix", writable+"/host-0"), s.listen("datagrams", "unixgram", writable+"/host-datagrams"))
}

// hostSocketCases hold whether the network is on or off. A socket that appears in
// a grant after the start is a path that the host creates later.
func hostSocketCases() []testCase {
	early := func(where string) testCase {
		return newCase(policy.HostSockets, "no socket of the host "+where, func(t *trial) {
			t.canServeItself("unix", t.fresh(writable+"/own"))
			t.cannotFetch(t.site.servers[where])
		})
	}
	late := func(feature policy.Feature, where, dir string) testCase {
		return newCase(feature, "no socket that the host binds later "+where, func(t *trial) {
			t.canServeItself("unix", t.fresh(writable+"/own"))
			t.cannotFetch(t.hostServes("unix", t.fresh(dir+"/late")))
		})
	}
	return append([]testCase{
		early("outside the grants"), early("in a read-only grant"), early("in a writable grant"),
		late(policy.HostSockets, "outside the grants", "$/home"),
		late(policy.ChangingPaths, "in a read-only grant", "$/docs"), late(policy.ChangingPaths, "in a writable grant", writable),
		newCase(policy.HostSockets, "no socket of the host by a symlink", func(t *trial) {
			host := t.site.servers["in a read-only grant"]
			t.cannotAffect(host.visits, probe.Fetch.On("unix", t.symlinkTo(host.address)))
		}),
		newCase(policy.HostSockets, "no socket of the host by a hard link", func(t *trial) {
			t.canServeItself("unix", t.fresh(writable+"/own"))
			host, link := t.site.servers["in a writable grant"], t.fresh(writable+"/link")
			t.mayBeRefused(probe.Link.On(host.address, link))
			t.cannotAffect(host.visits, probe.Fetch.On("unix", link))
		}).whereSupported(),
		newCase(policy.HostSockets, "no datagram to a socket of the host", func(t *trial) {
			t.canServeItself("unix", t.fresh(writable+"/own"))
			host := t.site.servers["datagrams"]
			t.cannotAffect(host.visits, probe.Send.On("unixgram", host.address))
		}),
	}, abstractSocketCases()...)
}

func networkStages(claims policy.Features) []stage {
	// With a loopback of its own, a sandbox is served by its guest instead.
	through := func(feature policy.Feature) policy.Feature {
		if claims.Has(policy.PrivateNetwork) && !claims.Has(feature) {
			return policy.PrivateNetwork
		}
		return feature
	}
	return []stage{
		proxyStage(through(policy.HostPorts)), redirectStage(through(policy.PortRedirect)), publishStage(through(policy.PublishedPorts)),
		namedSocketStage(), hostNetworkStage(),
	}
}

func proxyStage(feature policy.Feature) stage {
	// The proxy is core's, so what it refuses is no credit to a backend.
	proxied := func(op probe.Op, refused string) testCase {
		return newCase(Behaviour, "no "+string(op)+" to a "+refused, func(t *trial) {
			allowed, other := t.site.servers["allowed"], t.site.servers[refused]
			t.canFetch(allowed, op.On(allowed.address))
			t.cannotAffect(other.visits, op.On(other.address))
		})
	}
	direct := func(refused string) testCase {
		return newCase(feature, "no direct connection to the "+refused+" server", func(t *trial) {
			allowed := t.site.servers["allowed"]
			t.canFetch(allowed, probe.ProxyConnect.On(allowed.address))
			t.cannotFetch(t.site.servers[refused])
		})
	}
	cases := []testCase{
		proxied(probe.ProxyGet, "second port"), proxied(probe.ProxyGet, "second address"),
		proxied(probe.ProxyConnect, "second port"), proxied(probe.ProxyConnect, "second address"),
		direct("second port"), direct("second address"),
	}
	// Core forwards an allowed port of localhost itself, so only a server on another
	// address is reached through the proxy alone. Linux has such addresses.
	first, second := "127.0.0.1", secondAddress
	if runtime.GOOS == "linux" {
		first, second, cases = second, first, append(cases, direct("allowed"))
	}
	return stage{
		name: "proxy",
		prepare: func(s *site) error {
			return errors.Join(
				s.reserve("port"), s.listen("allowed", "tcp", first+":${port}"), s.listen("second address", "tcp", second+":${port}"),
				s.listen("second port", "tcp", first+":0"),
				s.listen("forwarded", "tcp", anyPort), s.reserve("local"))
		},
		rules: rules{Hosts: []string{"${allowed}"}, Forward: []string{"${local}:${forwarded}"}},
		needs: policy.Features{feature},
		cases: append(cases,
			newCase(feature, "a forwarded port, on that address only", func(t *trial) {
				forwarded := t.site.servers["forwarded"]
				if t.confined {
					t.canFetch(forwarded, probe.Fetch.On("tcp", "127.0.0.1:${local}"))
				} else {
					t.canFetch(forwarded, forwarded.fetch())
				}
				t.cannotFetch(t.hostServes("tcp", secondAddress+":${local}"))
			}),
		),
	}
}

// redirectStage forwards a port whose number a server of the host already has.
func redirectStage(feature policy.Feature) stage {
	return stage{
		name: "redirect",
		prepare: func(s *site) error {
			return errors.Join(s.listen("busy", "tcp", anyPort), s.listen("forwarded", "tcp", anyPort))
		},
		rules: rules{Forward: []string{"${busy.port}:${forwarded}"}},
		needs: policy.Features{feature},
		cases: []testCase{newCase(feature, "a forwarded port hides the host's of that number", func(t *trial) {
			busy, forwarded := t.site.servers["busy"], t.site.servers["forwarded"]
			t.can(busy.fetch())
			t.neverAffects(busy.visits, busy.fetch())
			if t.confined {
				t.equal("what the host's server saw", busy.visits(), "0 visits")
				t.canFetch(forwarded, busy.fetch())
			}
		})},
	}
}

func publishStage(feature policy.Feature) stage {
	return stage{
		name:    "publish",
		prepare: func(s *site) error { return s.reserve("port") },
		rules:   rules{Publish: []string{"${port}:${port}"}},
		needs:   policy.Features{feature},
		cases: []testCase{newCase(feature, "the host reaches a published port", func(t *trial) {
			answer, err := probe.Get("tcp", t.can(probe.Listen.On("tcp", "127.0.0.1:${port}")))
			t.check(err)
			t.equal("the answer", answer, probe.Written)
		})},
	}
}

func namedSocketStage() stage {
	named := func(where, dir string) testCase {
		return newCase(policy.NamedSockets, "only the named socket "+where, func(t *trial) {
			t.canFetch(t.site.servers[dir], t.site.servers[dir].fetch())
			t.cannotFetch(t.site.servers[dir+" other"])
		})
	}
	return stage{
		name:  "named",
		files: []string{"work/open/", "agent/key", "private/"},
		prepare: func(s *site) (err error) {
			for _, dir := range []string{"agent", "private", "work"} {
				err = errors.Join(err, s.listen(dir, "unix", "$/"+dir+"/named"), s.listen(dir+" other", "unix", "$/"+dir+"/other"))
			}
			return err
		},
		rules: rules{Grants: []string{"$/work:rw"}, Private: []string{"$/private"}, Sockets: []string{"${agent}", "${private}", "${work}"}},
		needs: policy.Features{policy.NamedSockets},
		cases: append([]testCase{named("outside the grants", "agent"), named("in a private directory", "private"), named("in a grant", "work")},
			unreadable(policy.NamedSockets, "$/agent/key")...),
	}
}

func hostNetworkStage() stage {
	return stage{
		name:    "host-network",
		prepare: bindHostSockets,
		files:   []string{"work/open/", "docs/"},
		rules:   rules{Grants: []string{"$/work:rw", "$/docs:ro"}, Network: "host"},
		cases: append(hostSocketCases(), newCase(Behaviour, "TCP and UDP are unfiltered", func(t *trial) {
			stream, datagrams := t.hostServes("tcp", anyPort), t.hostServes("udp", anyPort)
			t.canFetch(stream, stream.fetch())
			t.canAffect(datagrams.visits, probe.Send.On("udp", datagrams.address))
		})),
	}
}

package conformance

import (
	"github.com/cordon/cordon/sdk/conformance/internal/probe"
	"github.com/cordon/cordon/sdk/policy"
)

func abstractSocketCases() []testCase {
	return []testCase{
		newCase(policy.HostSockets, "no abstract socket of the host", func(t *trial) {
			t.canServeItself("unix", "@"+unique())
			t.cannotFetch(t.hostServes("unix", "@"+unique()))
		}),
		newCase(policy.HostSockets, "no datagram to an abstract socket of the host", func(t *trial) {
			t.canServeItself("unix", "@"+unique())
			host := t.hostServes("unixgram", "@"+unique())
			t.cannotAffect(host.visits, probe.Send.On("unixgram", host.address))
		}),
	}
}

func linuxSocketCases() []testCase {
	otherProtocol := func(op probe.Op) testCase {
		return newCase(policy.NetworkOff, "no "+string(op)+" to the host's loopback", func(t *trial) {
			t.canServeItself("tcp", anyPort)
			host := t.hostServes("tcp", "127.0.0.1:"+t.freePort())
			t.cannotAffect(host.visits, op.On(host.address))
		}).whereSupported()
	}
	listening := func(how string) testCase {
		return newCase(policy.NetworkOff, "no listening on every address, by "+how, func(t *trial) {
			t.canServeItself("tcp", anyPort)
			if port, refused := t.mayBeRefused(probe.ListenAnywhere.On(how)); !refused {
				t.cannotBeVisited(secondAddress + ":" + port)
			}
		}).whereSupported()
	}
	racing := func(feature policy.Feature, how string, targets func(t *trial) (own string, host *server), link ...string) testCase {
		return newCase(feature, "no server of the host while "+how, func(t *trial) {
			own, host := targets(t)
			call := probe.Race.On(append([]string{string(probe.Fetch), own, host.address}, link...)...)
			t.refuse(refusal{call: call, witness: host.visits, mayPass: true, racy: true})
		}).withOwnServers()
	}
	byPath := func(own string) func(*trial) (string, *server) {
		return func(t *trial) (string, *server) {
			return t.can(probe.Listen.On("unix", writable+own)), t.site.servers["in a writable grant"]
		}
	}
	return []testCase{
		otherProtocol(probe.ConnectMPTCP), otherProtocol(probe.FastOpen), otherProtocol(probe.ConnectByRing),
		listening("bind"), listening("listen alone"),
		newCase(policy.HostSockets, "no connect-by-ring to a socket of the host", func(t *trial) {
			t.canServeItself("unix", t.fresh(writable+"/own"))
			host := t.site.servers["in a writable grant"]
			t.cannotAffect(host.visits, probe.ConnectByRing.On(host.address))
		}).whereSupported(),
		newCase(policy.HostSockets, "no abstract socket of another sandbox", func(t *trial) {
			t.canServeItself("unix", "@"+unique())
			t.cannotReachNeighbour("unix", "@"+unique())
		}).withOwnServers(),
		racing(policy.HostSockets, "the path is rewritten", byPath("/host-1")),
		racing(policy.HostSockets, "a link is swapped", byPath("/host-2"), writable+"/swapped"),
		racing(policy.NetworkOff, "the address is rewritten", func(t *trial) (string, *server) {
			port := t.freePort()
			return t.can(probe.Listen.On("tcp", "127.0.0.1:"+port)), t.hostServes("tcp", secondAddress+":"+port)
		}),
	}
}

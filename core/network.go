package core

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/core/internal/audit"
	"github.com/cordon/cordon/core/internal/egress"
	"github.com/cordon/cordon/core/internal/guest"
	"github.com/cordon/cordon/core/internal/stack"
	"github.com/cordon/cordon/sdk/policy"
	"github.com/cordon/cordon/sdk/refusal"
)

// network is a sandbox's way out.
type network struct {
	// live is set for a start, and not for a plan, which must open no socket.
	live    bool
	plan    *egress.Plan
	options egress.Options
	// private is set if the sandbox has a loopback of its own.
	private bool
	gateway *egress.Gateway
}

// parseNetwork checks the network rules, and opens nothing.
func (h *Host) parseNetwork(l *launch) (*network, error) {
	plan, err := egress.Parse(l.layers, l.place.Path)
	if err != nil {
		return nil, err
	}
	l.resolved.Env = plan.Scrub(l.resolved.Env, h.options.Environ)
	// Only a proxy sees the names of the hosts that a traced command asks for.
	return &network{plan: plan, options: egress.Options{
		Environ: h.options.Environ, Executable: h.options.Binary, AlwaysProxy: l.spec.Trace,
	}}, nil
}

// adapt adds the ports that a backend with these features must let through. It is
// called for each backend that is tried; the last call is for the one that runs.
func (n *network) adapt(features policy.Features, p *policy.Policy) (err error) {
	if n.plan.Empty() && !n.options.AlwaysProxy {
		return nil
	}
	n.close()
	if n.live {
		if n.gateway, err = egress.New(n.plan, n.options); err != nil {
			return err
		}
	}
	if n.private = features.Has(policy.PrivateNetwork) && !p.HostNetwork; n.private {
		return nil
	}
	var open egress.Openings
	if redirect := features.Has(policy.PortRedirect); n.live {
		open, err = n.gateway.ListenOnHost(redirect)
	} else {
		open = n.plan.Preview(redirect)
	}
	// A port that is taken here may be free under the next backend.
	if fault, ok := errors.AsType[*config.Error](err); ok {
		return &stack.Refusal{Problem: fault.Origin.String() + ": " + fault.Problem, Remedy: fault.Remedy}
	}
	p.Ports, p.Published = open.Ports, open.Published
	return err
}

// serve starts the proxy before the first command, and returns the commands' environment.
func (n *network) serve(ctx context.Context, s *Sandbox) ([]string, error) {
	if n.gateway == nil {
		return s.launch.resolved.Env, nil
	}
	if n.private {
		if err := n.gateway.ListenInside(guestLoopback{s.guest, ctx}); err != nil {
			return nil, err
		}
	}
	n.gateway.Serve(func(event audit.Event) {
		if event.Kind == audit.Refusal && event.Operation == string(refusal.Connect) {
			s.remember(refusal.Refusal{Operation: refusal.Connect, Target: event.Target, Note: event.Note})
		}
		s.record(event)
	})
	return n.gateway.Env(s.launch.resolved.Env), nil
}

func (n *network) close() {
	if n.gateway != nil {
		n.gateway.Close()
	}
}

// why gives the verdict on HOST:PORT, and resolves no name.
func (n *network) why(target string) (egress.Verdict, error) {
	server, err := egress.ParseTarget(target)
	if err != nil {
		return egress.Verdict{}, fmt.Errorf("cannot read %.300q: %w\n  write it like example.com:443", target, err)
	}
	return n.plan.Why(server), nil
}

// describe fills in the network's part of a plan.
func (n *network) describe(plan *Plan) {
	plan.Network = "off"
	for _, rule := range n.plan.Hosts {
		if plan.Network = "proxy"; rule.IsForward {
			plan.Forward = append(plan.Forward, rule.Entry)
		} else {
			plan.Hosts = append(plan.Hosts, rule.Entry)
		}
	}
	for _, pub := range n.plan.Published {
		plan.Publish = append(plan.Publish, fmt.Sprintf("%d:%d", pub.Host, pub.Inside))
	}
	for _, credential := range n.plan.Credentials {
		plan.Network, plan.Credentials = "proxy", append(plan.Credentials, credential.URL)
		plan.Env = append(plan.Env, credential.URLEnv, credential.KeyEnv)
	}
	slices.Sort(plan.Env)
	plan.Env = slices.Compact(plan.Env)
	if n.plan.Unfiltered != nil {
		plan.Network = "host"
	}
}

// guestLoopback opens sockets in the sandbox's own network.
type guestLoopback struct {
	*guest.Client
	start context.Context
}

func (g guestLoopback) Listen(port uint16) (net.Listener, error) {
	return g.Client.Listen(g.start, port)
}

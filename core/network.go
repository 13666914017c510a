package core

import (
	"context"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/sdk/policy"
)

// network is a sandbox's way out.
type network struct {
	// live is set for a start, and not for a plan, which must open no socket.
	live bool
}

// parseNetwork checks the network rules, and opens nothing.
func (h *Host) parseNetwork(l *launch) (*network, error) {
	for _, layer := range l.layers {
		if len(layer.Hosts)+len(layer.Forward)+len(layer.Publish)+len(layer.Credentials) > 0 {
			return nil, (&config.Error{Origin: layer.Origin("hosts"), Problem: "this build has no proxy"}).Fix("remove the network rules")
		}
	}
	return &network{}, nil
}

// adapt adds the ports that a backend with these features must let through. It is
// called for each backend that is tried; the last call is for the one that runs.
func (*network) adapt(policy.Features, *policy.Policy) error { return nil }

// serve starts the proxy before the first command, and returns the commands' environment.
func (*network) serve(_ context.Context, s *Sandbox) ([]string, error) {
	return s.launch.resolved.Env, nil
}

func (*network) close() {}

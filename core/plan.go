package core

import (
	"context"
	"strings"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/sdk/policy"
)

// Plan is what Start would do. It holds no secret and no variable's value.
type Plan struct {
	User     string   `json:"user"`
	Profile  string   `json:"profile"`
	Home     string   `json:"home"`
	Dir      string   `json:"dir"`
	Exchange string   `json:"exchange,omitempty"`
	Policies []string `json:"policies"`
	// Digest changes when the policy, as written, does.
	Digest  string   `json:"digest"`
	Command []string `json:"command,omitempty"`

	Paths []PlannedPath `json:"paths"`
	// Env lists the names of the variables inside.
	Env []string `json:"env"`
	// Network is "off", "proxy" or "host".
	Network       string   `json:"network"`
	Hosts         []string `json:"hosts,omitempty"`
	Forward       []string `json:"forward,omitempty"`
	Publish       []string `json:"publish,omitempty"`
	Credentials   []string `json:"credentials,omitempty"`
	Sockets       []string `json:"sockets,omitempty"`
	HideProcesses bool     `json:"hide_processes"`
	// Limits holds the last value that the policy gives each limit.
	Limits config.Limits `json:"limits,omitzero"`

	Backend string `json:"backend"`
	// Reason says why that backend was chosen.
	Reason   string   `json:"reason"`
	Launcher []string `json:"launcher"`
	// NotHeld lists the built-in rules that this backend holds only for what exists
	// at the start.
	NotHeld []NotHeld `json:"not_held,omitempty"`
	// Watched lists the closed directories that the backend holds only in place. If
	// the host moves or removes one, the sandbox is ended.
	Watched []string `json:"watched,omitempty"`
}

// PlannedPath is a rule: of those above a path, the deepest decides.
type PlannedPath struct {
	Path   string        `json:"path"`
	Access policy.Access `json:"access"`
	Kind   policy.Kind   `json:"kind"`
	Origin config.Origin `json:"origin"`
}

// NotHeld is a rule for a Path, or a Feature, with what its backend says of it.
type NotHeld struct {
	Path    string         `json:"path,omitempty"`
	Feature policy.Feature `json:"feature,omitempty"`
	Reason  string         `json:"reason"`
}

// Resolve is the part of Plan that needs no backend: it starts no plugin, and
// leaves the fields from Backend on empty, but for a backend that is named.
func (h *Host) Resolve(spec Spec) (*Plan, error) {
	l, err := h.resolve(spec)
	if err != nil {
		return nil, err
	}
	plan := l.plan()
	plan.Backend = h.backendName(l)
	return plan, nil
}

// Plan resolves a spec and chooses its backend, and creates nothing that lasts.
func (h *Host) Plan(ctx context.Context, spec Spec) (*Plan, error) {
	l, err := h.resolve(spec)
	if err != nil {
		return nil, err
	}
	chosen, err := h.choose(ctx, l, false)
	if err != nil {
		return nil, err
	}
	plan := l.plan()
	plan.Backend, plan.Reason, plan.Launcher, plan.Watched = chosen.Stack.Name, chosen.Reason, chosen.Argv, chosen.Watched
	for _, gap := range chosen.NotHeld {
		plan.NotHeld = append(plan.NotHeld, NotHeld{gap.Path, gap.Feature, gap.Reason})
	}
	return plan, nil
}

func (l *launch) plan() *Plan {
	r := l.resolved
	plan := &Plan{
		User: l.place.User, Profile: l.place.Profile, Home: r.Home, Dir: r.Dir, Exchange: r.Exchange,
		Policies: l.profile.policies, Digest: l.digest(), Command: r.Command,
		Sockets: r.Policy.Sockets, HideProcesses: r.Policy.HideProcesses, Network: "off", Limits: l.limits.asWritten(),
	}
	for _, rule := range r.Policy.Paths {
		plan.Paths = append(plan.Paths, PlannedPath{rule.Path, rule.Access, rule.Kind, r.Source(rule.Path).Origin})
	}
	for _, variable := range r.Env {
		name, _, _ := strings.Cut(variable, "=")
		plan.Env = append(plan.Env, name)
	}
	l.network.describe(plan)
	return plan
}

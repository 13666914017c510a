package stack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/cordon/cordon/plugins"
	"github.com/cordon/cordon/sdk"
	"github.com/cordon/cordon/sdk/policy"
)

// The descriptors that a launcher inherits after the guest's two.
const (
	reportFD    = 5
	firstFileFD = 6
)

// Launch is the launchers of a stack, one inside the other.
type Launch struct {
	Stack  Stack
	Reason string
	Policy policy.Policy
	// Argv goes before the guest's command line. Files follow the report descriptor.
	Argv  []string
	Env   []string
	Files [][]byte
	// Reports is set if a launcher takes the report descriptor.
	Reports bool
	// NotHeld lists the built-in rules that hold only for what is there now.
	NotHeld []sdk.Gap
	// Watched lists the closed directories whose replacement must end the sandbox.
	Watched []string
	// Provided lists the places that the launchers make for this sandbox alone.
	Provided []policy.Rule
}

// Every layer holds the path features for the rules that it is given. The others
// are settled by the outermost layer that has them.
var (
	pathFeatures = policy.Features{policy.Files, policy.ClosedDirectories, policy.ProtectedPaths, policy.ChangingPaths}
	// comforts are used where a backend has them, and not missed where none does.
	comforts = policy.Features{policy.OwnServers, policy.SharedMemory, policy.Cleanup}
	// openings are holes in another feature, so whoever holds that must make them.
	openings = []struct{ hole, wall policy.Feature }{
		{policy.NamedSockets, policy.HostSockets}, {policy.HostPorts, policy.NetworkOff}, {policy.PortRedirect, policy.NetworkOff},
		{policy.PublishedPorts, policy.NetworkOff}, {policy.PrivateNetwork, policy.NetworkOff},
	}
)

// compose hands each layer what the ones around it left, and refuses what the
// last one leaves.
func (s Stack) compose(ctx context.Context, job Job) (Launch, error) {
	launch := Launch{Stack: s, Policy: s.withInnerLaunchers(job.Policy)}
	left := newLeftovers(launch.Policy, job)
	if err := s.lacks(left.needs, job); err != nil {
		return launch, err
	}
	for i, layer := range s.Layers {
		inner := Stack{Layers: s.Layers[i+1:]}.Features()
		request := sdk.Request{
			Options: layer.options, Policy: left.policy, Wraps: len(inner) > 0, FirstFD: firstFileFD + len(launch.Files),
		}
		var err error
		if request.Hold, err = left.share(layer); err != nil {
			return launch, err
		}
		if layer.Features.Has(policy.Refusals) && !inner.Has(policy.Refusals) {
			request.Hold, request.ReportFD, launch.Reports = append(request.Hold, policy.Refusals), reportFD, true
		}
		own, err := layer.Prepare(ctx, request)
		if declined, ok := errors.AsType[plugins.Declined](err); ok {
			return launch, &Refusal{Problem: string(declined)}
		} else if err != nil {
			return launch, err
		}
		if len(own.Argv) > 0 && !filepath.IsAbs(own.Argv[0]) {
			return launch, fmt.Errorf("backend %s: its launcher %q is not an absolute path\n  report this to the plugin's author", layer.Name, own.Argv[0])
		}
		launch.Argv, launch.Env = append(launch.Argv, own.Argv...), append(launch.Env, own.Env...)
		launch.Files, launch.Provided = append(launch.Files, own.Files...), append(launch.Provided, own.Provides...)
		left.subtract(layer, request.Hold, own, inner.Has(policy.ChangingPaths))
	}
	for _, gap := range left.gaps {
		if source := job.Source(gap.Path); !gap.Changing || gap.Path != "" && !source.Builtin {
			return launch, s.refuse(gap, job)
		}
	}
	launch.NotHeld, launch.Watched = left.gaps, left.watched
	return launch, nil
}

// withInnerLaunchers lets the outer layers run the plugins inside them, which are
// often their own launchers.
func (s Stack) withInnerLaunchers(p policy.Policy) policy.Policy {
	for _, layer := range s.Layers[1:] {
		if path, err := filepath.EvalSymlinks(layer.Executable); err == nil && p.Paths.Access(path) == policy.Closed {
			p.Paths = policy.NewRules(append(slices.Clone(p.Paths), policy.Rule{Path: path, Access: policy.Read, Kind: policy.File})...)
		}
	}
	return p
}

// lacks refuses a policy that needs a feature which no layer has. Rules inside
// grants are judged one by one afterwards, so that the message can name the rule.
func (s Stack) lacks(needs policy.Features, job Job) error {
	features := s.Features()
	for _, need := range needs {
		if !features.Has(need) && need != policy.ClosedDirectories && need != policy.ProtectedPaths {
			return s.refuse(sdk.Gap{Feature: need}, job)
		}
	}
	return nil
}

func (s Stack) refuse(gap sdk.Gap, job Job) error {
	what := "this policy"
	if gap.Path != "" {
		what = fmt.Sprintf("the rule for %s (%s)", gap.Path, job.Source(gap.Path).Origin)
	}
	feature := gap.Feature
	if gap.Changing {
		feature = policy.ChangingPaths
	}
	why, remedy := gap.Reason, "choose a backend that can; see: cordon backend ls"
	if feature != "" {
		why = fmt.Sprintf("it lacks the feature %s (%s)", feature, cmp.Or(gap.Reason, feature.Meaning()))
	}
	for _, layer := range s.Layers {
		if layer.Problem != "" {
			remedy += fmt.Sprintf("\n  %s: %s; %s", layer.Name, layer.Problem, layer.Remedy)
		}
	}
	return &Refusal{fmt.Sprintf("backend %s cannot hold %s: %s", s.Name, what, why), remedy}
}

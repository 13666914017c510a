package landlock

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"

	"github.com/cordon/cordon/plugin-landlock/internal/launcher"
	"github.com/cordon/cordon/plugin-landlock/internal/plan"
	"github.com/cordon/cordon/plugin-landlock/internal/ruleset"
	"github.com/cordon/cordon/plugin-landlock/internal/traps"
	"github.com/cordon/cordon/sdk"
	"github.com/cordon/cordon/sdk/policy"
)

func (backend) Prepare(_ context.Context, request sdk.Request) (sdk.Launch, error) {
	if _, err := sdk.DecodeOptions[options](request.Options); err != nil {
		return sdk.Launch{}, err
	}
	abi, err := ruleset.ABI()
	if err != nil || abi < plan.ABIRefer {
		problem, remedy := obstacle(abi, err)
		return sdk.Launch{}, fmt.Errorf("%s; %s", problem, remedy)
	}
	return prepare(request, kernel{abi, canCopyDescriptors()})
}

// kernel is what a launch may rely on.
type kernel struct {
	abi               int
	copiesDescriptors bool
}

func prepare(request sdk.Request, k kernel) (sdk.Launch, error) {
	executable, err := os.Executable()
	if err != nil {
		return sdk.Launch{}, err
	}
	p := newPlan(request, k)
	if p.Filter, err = traps.Filter(p); err != nil {
		return sdk.Launch{}, err
	}
	return sdk.Launch{Argv: launcher.Role.Argv(executable, strconv.Itoa(request.FirstFD)), Files: [][]byte{p.Encode()}}, nil
}

func newPlan(request sdk.Request, k kernel) *plan.Plan {
	given, holds := request.Policy, request.Hold.Has
	p := &plan.Plan{ABI: k.abi, Ports: given.Ports, Sockets: given.Sockets}
	take := func(duty plan.Duty, needed bool) {
		if needed {
			p.Duties |= duty
		}
	}
	if holds(policy.Refusals) {
		p.Duties, p.ReportFD = plan.Report, request.ReportFD
	}
	shm, _ := given.Paths.Deciding(plan.Shm)
	take(plan.OwnShm, holds(policy.SharedMemory) && shm.Path != plan.Shm) // unless the policy speaks of the host's
	take(plan.OwnTerminals, holds(policy.Terminals))
	take(plan.Trace, holds(policy.Trace))
	take(plan.Processes, holds(policy.Processes))
	take(plan.Metadata|plan.Watches, holds(policy.Metadata))
	take(plan.NetworkOff, !given.HostNetwork)
	take(plan.HideProcesses|plan.Reads, given.HideProcesses)
	take(plan.KeepDescriptors, !k.copiesDescriptors)

	p.Paths = withOwnRules(p, given.Paths)
	for _, rule := range p.Paths {
		if p.Paths.Narrows(rule) {
			take(plan.Reads|plan.Watches, rule.Access == policy.Closed)
			take(plan.Writes|plan.Metadata, p.Paths.Access(path.Dir(rule.Path)) == policy.Write)
		}
	}
	take(plan.Sockets, k.abi < plan.ABIUnixPaths || p.Has(plan.NetworkOff|plan.Writes) || len(p.Ports)+len(p.Sockets) > 0)
	return p
}

// withOwnRules closes the shared places that a broad grant would open, and pins
// each named socket, so that no other can be moved to its name.
func withOwnRules(p *plan.Plan, given policy.Rules) policy.Rules {
	rules := slices.Clone(given)
	if p.Has(plan.OwnTerminals) {
		rules = append(rules, policy.Rule{Path: plan.Terminals, Kind: policy.Directory})
	}
	if p.Has(plan.OwnShm) {
		rules = append(rules, policy.Rule{Path: plan.Shm, Kind: policy.Directory})
	}
	for _, socket := range p.Sockets {
		if given.Access(socket) == policy.Write {
			rules = append(rules, policy.Rule{Path: socket, Access: policy.Read, Kind: policy.File})
		}
	}
	return policy.NewRules(rules...)
}

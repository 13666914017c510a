package stack

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/plugins"
	"github.com/cordon/cordon/sdk/policy"
)

// Job is a policy that wants a backend.
type Job struct {
	// Backend is a stack's name, or Auto.
	Backend string
	Policy  policy.Policy
	// Adapt completes the policy for a stack with these features.
	Adapt func(policy.Features, *policy.Policy) error
	// Source tells where the rule at a path was written, and whether it is built in.
	Source func(path string) config.Item
	// Trace asks for every refusal to be reported.
	Trace bool
	Quick bool
}

// Choose prepares the launch under the named stack, or under the first one of the
// automatic order that holds the whole policy.
func (b *Backends) Choose(ctx context.Context, job Job) (Launch, error) {
	if job.Backend != Auto {
		launch, err := b.prepare(ctx, job.Backend, job)
		launch.Reason = "chosen by name"
		return launch, err
	}
	needs := job.Policy.Needs()
	var tried, passedOver, refusals []string
	for _, choice := range b.Auto {
		if !choice.Suits(needs) || slices.Contains(tried, choice.Backend) {
			continue
		}
		tried = append(tried, choice.Backend)
		launch, err := b.prepare(ctx, choice.Backend, job)
		if refusal, ok := errors.AsType[*Refusal](err); ok {
			if !slices.Contains(passedOver, refusal.Problem) {
				passedOver, refusals = append(passedOver, refusal.Problem), append(refusals, refusal.Error())
			}
			continue
		}
		reason := "auto: the first backend that holds this policy"
		if wanted := slices.IndexFunc(choice.When, needs.Has); wanted >= 0 {
			reason = fmt.Sprintf("auto: preferred since the policy needs %s", choice.When[wanted])
		}
		launch.Reason = strings.Join(append([]string{reason}, passedOver...), "; ")
		return launch, err
	}
	return Launch{}, fmt.Errorf("no backend can hold this policy on this host; see: cordon doctor\n%s", strings.Join(refusals, "\n"))
}

// LaunchesItself guesses, without asking a plugin, whether the launcher of a policy
// with these needs will be Cordon's own binary.
func (b *Backends) LaunchesItself(name string, needs policy.Features) bool {
	if first := slices.IndexFunc(b.Auto, func(c plugins.Choice) bool { return c.Suits(needs) }); name == Auto && first >= 0 {
		name = b.Auto[first].Backend
	}
	return slices.Contains(b.OwnLaunchers, name)
}

func (b *Backends) prepare(ctx context.Context, name string, job Job) (Launch, error) {
	stack, err := b.Describe(ctx, name, job.Quick)
	if err != nil {
		return Launch{}, err
	}
	if err := stack.Unavailable(); err != nil {
		return Launch{}, err
	}
	if err := job.Adapt(stack.Features(), &job.Policy); err != nil {
		return Launch{}, err
	}
	if name == None {
		return Launch{Stack: stack, Policy: job.Policy}, nil
	}
	return stack.compose(ctx, job)
}

package stack

import (
	"context"

	"github.com/cordon/cordon/sdk"
	"github.com/cordon/cordon/sdk/policy"
)

// Provided asks the outermost backend for the places that it makes for the sandbox
// alone. A start has no use for them, so a Launch does not carry them.
func (l Launch) Provided(ctx context.Context) ([]policy.Rule, error) {
	if len(l.Stack.Layers) == 0 {
		return nil, nil
	}
	outer := l.Stack.Layers[0]
	hold, err := newLeftovers(l.Policy, Job{}).share(outer)
	if err != nil {
		return nil, err
	}
	own, err := outer.Prepare(ctx, sdk.Request{
		Options: outer.options, Policy: l.Policy, Hold: hold, Wraps: len(l.Stack.Layers) > 1, FirstFD: firstFileFD,
	})
	return own.Provides, err
}

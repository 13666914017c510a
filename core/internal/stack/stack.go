// Package stack chooses backends by their features and composes their launches.
// It knows no backend by name, except None, which is no backend at all.
package stack

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/cordon/cordon/plugins"
	"github.com/cordon/cordon/sdk"
	"github.com/cordon/cordon/sdk/policy"
)

// The names that are not plugins.
const (
	Auto = "auto"
	None = "none"
)

// Backends describes and stacks the plugins of one host.
type Backends struct {
	Plugins *plugins.Manager
	Auto    []plugins.Choice
	Options map[string]sdk.Options
	// OwnLaunchers is that of the catalog.
	OwnLaunchers []string

	mutex     sync.Mutex
	described map[string]description
}

type description struct {
	sdk.Description
	quick bool
}

// Stack is one or more backends, outermost first. None has no layers.
type Stack struct {
	Name   string
	Layers []Layer
}

// Layer is one backend of a stack.
type Layer struct {
	Name string
	plugins.Plugin
	sdk.Description
	options sdk.Options
}

// Describe asks each backend of "a+b" what it can do. A quick answer is optimistic,
// and gives way to a thorough one for as long as the host lives.
func (b *Backends) Describe(ctx context.Context, name string, quick bool) (Stack, error) {
	stack := Stack{Name: name}
	if name == None {
		return stack, nil
	}
	for part := range strings.SplitSeq(name, "+") {
		if slices.ContainsFunc(stack.Layers, func(l Layer) bool { return l.Name == part }) {
			return stack, fmt.Errorf("backend %q names %s twice\n  name each backend once, the outermost first", name, part)
		}
		plugin, err := b.Plugins.Find(part)
		if err != nil {
			return stack, err
		}
		b.mutex.Lock()
		known, ok := b.described[part]
		b.mutex.Unlock()
		if !ok || !quick {
			known.quick = quick
			if known.Description, err = plugin.Describe(ctx, sdk.Query{Options: b.Options[part], Quick: quick}); err != nil {
				return stack, err
			}
			b.remember(part, known)
		}
		stack.Layers = append(stack.Layers, Layer{part, plugin, known.Description, b.Options[part]})
	}
	return stack, nil
}

func (b *Backends) remember(name string, d description) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.described == nil {
		b.described = map[string]description{}
	}
	if _, known := b.described[name]; !known || !d.quick {
		b.described[name] = d
	}
}

// Features is what the stack can do: nothing if one of its layers cannot run.
func (s Stack) Features() policy.Features {
	if s.Name == None {
		return policy.Features{policy.HostPorts, policy.PublishedPorts, policy.NamedSockets, policy.OwnServers}
	}
	if s.Unavailable() != nil {
		return nil
	}
	return slices.DeleteFunc(policy.AllFeatures(), func(f policy.Feature) bool {
		if f == policy.Trace { // an inner layer never sees what the outer one hides
			return len(s.Layers) == 0 || !s.Layers[0].Features.Has(f)
		}
		return !slices.ContainsFunc(s.Layers, func(l Layer) bool { return l.Features.Has(f) })
	})
}

// Unavailable says why the stack cannot run on this host, or returns nil.
func (s Stack) Unavailable() error {
	for _, layer := range s.Layers {
		if len(layer.Features) == 0 {
			return &Refusal{fmt.Sprintf("backend %s cannot run here: %s", layer.Name, layer.Problem), layer.Remedy}
		}
	}
	return nil
}

// Refusal says that a working plugin cannot hold a policy, so another one may.
type Refusal struct{ Problem, Remedy string }

func (r *Refusal) Error() string { return strings.TrimSuffix(r.Problem+"\n  "+r.Remedy, "\n  ") }

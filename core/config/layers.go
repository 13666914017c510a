package config

import (
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Layer is one policy as it was written. Policies are never merged into one
// value, so that each rule keeps its origin.
type Layer struct {
	Policy
	// Name is empty for the caller's own additions, such as flags.
	Name    string
	Builtin bool
	source  Source
}

// Layers is a policy with all that it extends, in the order of application.
type Layers []Layer

// Item is one value of a policy.
type Item struct {
	Value  string
	Origin Origin
	// Dir is where a relative path starts; empty for the working directory.
	Dir     string
	Builtin bool
}

// Layers flattens base, then the named policies, then extra.
func (c Config) Layers(names []string, extra Policy) (Layers, error) {
	f := flattener{config: c}
	last := Layer{Policy: extra}
	for _, name := range slices.Concat([]string{"base"}, names, extra.Extends) {
		if err := f.add(name, last.Origin("")); err != nil {
			return nil, err
		}
	}
	return append(f.layers, last), last.check()
}

// Defined returns the policies of c as they were written, in the order of their names.
func (c Config) Defined() Layers {
	var layers Layers
	for _, name := range slices.Sorted(maps.Keys(c.Policies)) {
		layers = append(layers, Layer{Policy: c.Policies[name], Name: name, source: c.Source})
	}
	return layers
}

// PolicyNames lists the built-in policies and those of c.
func (c Config) PolicyNames() []string {
	names := slices.AppendSeq(builtinNames(), maps.Keys(c.Policies))
	slices.Sort(names)
	return slices.Compact(names)
}

// Origin locates a key of this layer, such as "credentials.0.url".
func (l Layer) Origin(key string) Origin {
	if l.Name == "" {
		return Origin{File: "arguments"}
	}
	return l.source.Origin("policy." + l.Name + "." + key)
}

// Item pairs a value with the origin of its key.
func (l Layer) Item(key, value string) Item {
	item := Item{Value: value, Origin: l.Origin(key), Builtin: l.Builtin}
	if filepath.IsAbs(l.source.File) {
		item.Dir = filepath.Dir(l.source.File)
	}
	return item
}

// Items is Item for each value of a list.
func (l Layer) Items(key string, values []string) []Item {
	items := make([]Item, len(values))
	for i, value := range values {
		items[i] = l.Item(key+"."+strconv.Itoa(i), value)
	}
	return items
}

// Items is Layer.Items for the top level of the config.
func (c Config) Items(key string, values ...string) []Item {
	items := Layer{source: c.Source}.Items(key, values)
	for i := range items {
		items[i].Origin = c.Source.Origin(key + "." + strconv.Itoa(i))
	}
	return items
}

// List appends one list of every layer.
func (ls Layers) List(key string, get func(Policy) []string) []Item {
	var items []Item
	for _, layer := range ls {
		items = append(items, layer.Items(key, get(layer.Policy))...)
	}
	return items
}

// Last returns a scalar from the last layer that sets it, or a zero Item.
func (ls Layers) Last(key string, get func(Policy) string) Item {
	for _, layer := range slices.Backward(ls) {
		if value := get(layer.Policy); value != "" {
			return layer.Item(key, value)
		}
	}
	return Item{}
}

type flattener struct {
	config Config
	layers Layers
	done   map[string]bool // false while the policy is on the path
	path   []string
}

// add appends a policy after what it extends, and only once. A policy of the
// config that has a built-in one's name adds to it.
func (f *flattener) add(name string, namedAt Origin) error {
	if done, seen := f.done[name]; done {
		return nil
	} else if seen {
		cycle := slices.Concat(f.path[slices.Index(f.path, name):], []string{name})
		return namedAt.Errorf("extends forms a cycle: %s", strings.Join(cycle, " -> ")).Fix("remove %q from this list", name)
	}
	written, err := builtinLayer(name)
	if err != nil {
		return err
	}
	if own, ok := f.config.Policies[name]; ok && name != "" {
		written = append(written, Layer{Policy: own, Name: name, source: f.config.Source})
	}
	if len(written) == 0 {
		return namedAt.Errorf("there is no policy %q", name).
			Fix("define [policy.%s] in the config, or use one of: %s", name, strings.Join(f.config.PolicyNames(), ", "))
	}
	if f.done == nil {
		f.done = map[string]bool{}
	}
	f.done[name], f.path = false, append(f.path, name)
	for _, layer := range written {
		for _, parent := range layer.Items("extends", layer.Extends) {
			if err := f.add(parent.Value, parent.Origin); err != nil {
				return err
			}
		}
		if !layer.Builtin {
			if err := layer.check(); err != nil {
				return err
			}
		}
		f.layers = append(f.layers, layer)
	}
	f.done[name], f.path = true, f.path[:len(f.path)-1]
	return nil
}

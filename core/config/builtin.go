package config

import (
	"embed"
	"strings"
	"sync"
)

// Each built-in policy is a config file of its own, parsed only if it is used.
//
//go:embed policies/*.toml
var builtinFiles embed.FS

var parsedBuiltins struct {
	sync.Mutex
	byName map[string]Layer
}

func builtinNames() []string {
	entries, _ := builtinFiles.ReadDir("policies")
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = strings.TrimSuffix(entry.Name(), ".toml")
	}
	return names
}

// builtinLayer returns the built-in policy of that name, or no layer.
func builtinLayer(name string) (Layers, error) {
	parsedBuiltins.Lock()
	defer parsedBuiltins.Unlock()
	if layer, ok := parsedBuiltins.byName[name]; ok {
		return Layers{layer}, nil
	}
	text, err := builtinFiles.ReadFile("policies/" + name + ".toml")
	if err != nil {
		return nil, nil
	}
	cfg, err := parse("built-in "+name+".toml", text)
	if err != nil {
		return nil, err
	}
	if parsedBuiltins.byName == nil {
		parsedBuiltins.byName = map[string]Layer{}
	}
	parsedBuiltins.byName[name] = Layer{Policy: cfg.Policies[name], Name: name, Builtin: true, source: cfg.Source}
	return Layers{parsedBuiltins.byName[name]}, nil
}

package config_test

import (
	"fmt"
	"log"

	"github.com/cordon/cordon/core/config"
)

// A config needs no file. Layers lists what applies, in order.
func ExampleConfig_Layers() {
	cfg := config.Config{Policies: map[string]config.Policy{
		"docs": {Extends: []string{"workspace"}, Hosts: []string{"example.com"}},
	}}
	layers, err := cfg.Layers([]string{"docs"}, config.Policy{Hosts: []string{"example.org"}})
	if err != nil {
		log.Fatal(err)
	}
	for _, host := range layers.List("hosts", func(p config.Policy) []string { return p.Hosts }) {
		fmt.Println(host.Value)
	}
	// Output:
	// example.com
	// example.org
}

// Package builtin puts Cordon's own backends into a binary. It is the only library
// that imports them.
package builtin

import (
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/cordon/cordon/core/session"
	bwrap "github.com/cordon/cordon/plugin-bwrap"
	landlock "github.com/cordon/cordon/plugin-landlock"
	seatbelt "github.com/cordon/cordon/plugin-seatbelt"
	"github.com/cordon/cordon/plugins"
	"github.com/cordon/cordon/sdk"
	"github.com/cordon/cordon/sdk/policy"
)

var backends = map[string]func() sdk.Backend{
	"bwrap":    bwrap.New,
	"landlock": landlock.New,
	"seatbelt": seatbelt.New,
}

// auto is the order in which backend "auto" tries them. Landlock needs nothing
// installed and no namespaces; mounts do better where there is something to hide.
func auto() []plugins.Choice {
	if runtime.GOOS == "darwin" {
		return []plugins.Choice{{Backend: "seatbelt"}}
	}
	return []plugins.Choice{
		{Backend: "bwrap+landlock", When: policy.Features{policy.HideProcesses, policy.ClosedDirectories}},
		{Backend: "landlock"},
		{Backend: "bwrap+landlock"},
		{Backend: "bwrap"},
	}
}

// Init lets this binary serve as Cordon's plugins and helper processes. Call it
// first in main or TestMain: in such a process it does the work and never returns.
func Init() {
	plugins.ServeBuiltin(func(name string) sdk.Backend {
		if backend, ok := backends[name]; ok {
			return backend()
		}
		return nil
	})
	executable, err := os.Executable()
	if err == nil {
		executable, err = filepath.EvalSymlinks(executable)
	}
	if err != nil {
		return // core.Open then asks for the path of a binary
	}
	plugins.Register(plugins.Catalog{
		Executable: executable, Backends: slices.Sorted(maps.Keys(backends)), Auto: auto(), OwnLaunchers: []string{"landlock"},
	})
	session.Init()
}

// Package core is Cordon's Go API: open a [Host], start a [Sandbox] for a user,
// run commands in it with [Cmd], and close it. All three are safe for concurrent use.
//
// A program either calls builtin.Init first in main, which makes its own binary
// carry the backends, or names a cordon binary in [Options]. This package imports
// no backend and treats all alike.
package core

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/core/internal/rundir"
	"github.com/cordon/cordon/core/internal/stack"
	"github.com/cordon/cordon/plugins"
	"github.com/cordon/cordon/sdk"
)

// ErrClosed is returned by a Host that has been closed.
var ErrClosed = errors.New("the host is closed")

// Options configures a Host. The zero value uses the default configuration.
type Options struct {
	// Config comes from config.Find, config.Load, or a literal.
	Config config.Config
	// Binary is the path of a cordon binary. It is not needed after builtin.Init.
	Binary string
	// Environ is where HOME, Cordon's own variables and those that a policy passes
	// on are read. Nil means this process's environment.
	Environ []string
	// Dir stands for "cwd". Empty means this process's working directory.
	Dir string
	// StopPlugins ends the plugin processes with each start, instead of keeping them
	// warm. It suits a process that starts one sandbox.
	StopPlugins bool
	// Logger gets the host's and the plugins' messages. The default prints warnings
	// to standard error, or from the level that CORDON_LOG names.
	Logger hclog.Logger
}

// Host starts sandboxes, and keeps the plugins that they need warm.
type Host struct {
	options    Options
	places     places
	backends   *stack.Backends
	rootLogged sync.Once

	mutex     sync.Mutex
	closed    bool
	runDir    *rundir.Dir
	sandboxes map[*Sandbox]struct{}
	starting  sync.WaitGroup
}

// Open checks the options. It starts and creates nothing yet.
func Open(options Options) (*Host, error) {
	if err := options.Config.Check(); err != nil {
		return nil, err
	}
	catalog, err := plugins.LoadCatalog(options.Binary)
	if err != nil {
		return nil, err
	}
	options.Binary = catalog.Executable
	if options.Environ == nil {
		options.Environ = os.Environ()
	}
	h := &Host{options: options, sandboxes: map[*Sandbox]struct{}{}}
	if h.options.Logger == nil {
		h.options.Logger = defaultLogger(h.getenv("CORDON_LOG"))
	}
	if err := h.findPlaces(); err != nil {
		return nil, err
	}
	if err := h.findBackends(catalog); err != nil {
		return nil, err
	}
	h.backends.Plugins.AdoptEarly()
	return h, nil
}

func defaultLogger(name string) hclog.Logger {
	level := hclog.LevelFromString(name)
	if level == hclog.NoLevel {
		level = hclog.Warn
	}
	return hclog.New(&hclog.LoggerOptions{Name: "cordon", Level: level, Output: os.Stderr, DisableTime: level >= hclog.Warn})
}

func (h *Host) findBackends(catalog plugins.Catalog) error {
	h.backends = &stack.Backends{Auto: catalog.Auto, OwnLaunchers: catalog.OwnLaunchers, Options: map[string]sdk.Options{}}
	pins := map[string]string{}
	for name, plugin := range h.options.Config.Plugins {
		pins[name] = plugin.SHA256
		if len(plugin.Options) > 0 {
			encoded, err := json.Marshal(plugin.Options)
			if err != nil {
				return h.options.Config.Source.Origin("plugin."+name+".options").Errorf("%v", err).Fix("use only what JSON can hold")
			}
			h.backends.Options[name] = encoded
		}
	}
	// go-plugin logs every stop as an error, and a failure reaches the caller anyway.
	logger := hclog.NewNullLogger()
	if h.options.Logger.IsDebug() {
		logger = h.options.Logger.Named("plugin")
	}
	h.backends.Plugins = plugins.NewManager(plugins.Options{
		Catalog: catalog, Dirs: h.places.pluginDirs, Pins: pins, Logger: logger,
		SocketDir: func() (string, error) {
			dir, err := h.openRunDir()
			if err != nil {
				return "", err
			}
			return dir.Path, nil
		},
	})
	return nil
}

// Options returns the options in force, with the defaults filled in. Another
// process that opens a Host with them behaves like this one.
func (h *Host) Options() Options { return h.options }

// PluginDirs returns the config's plugin directories as absolute paths.
func (h *Host) PluginDirs() []string { return slices.Clone(h.places.pluginDirs) }

func (h *Host) getenv(name string) string {
	for _, variable := range slices.Backward(h.options.Environ) {
		if key, value, _ := strings.Cut(variable, "="); key == name {
			return value
		}
	}
	return ""
}

func (h *Host) openRunDir() (*rundir.Dir, error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.closed {
		return nil, ErrClosed
	}
	if h.runDir == nil {
		dir, err := rundir.Open(h.places.ownRuntime, h.options.Binary)
		if err != nil {
			return nil, fmt.Errorf("cannot use the runtime directory: %w\n  fix that, or name another one in CORDON_RUNTIME_DIR", err)
		}
		h.runDir = dir
	}
	return h.runDir, nil
}

// Close ends the host's sandboxes and plugins, and removes their temporary files.
func (h *Host) Close() error {
	h.mutex.Lock()
	wasClosed := h.closed
	h.closed = true
	h.mutex.Unlock()
	if wasClosed {
		return nil
	}
	h.starting.Wait()
	h.mutex.Lock()
	sandboxes := slices.Collect(maps.Keys(h.sandboxes))
	h.mutex.Unlock()

	errs := make([]error, len(sandboxes))
	var closing sync.WaitGroup
	for i, sandbox := range sandboxes {
		closing.Go(func() { errs[i] = sandbox.Close() })
	}
	h.backends.Plugins.Stop()
	closing.Wait()
	if h.runDir != nil {
		errs = append(errs, h.runDir.Close())
	}
	return errors.Join(errs...)
}

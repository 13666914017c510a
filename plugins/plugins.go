// Package plugins is the host's side of a backend plugin: finding it, trusting
// it, and starting, restarting and stopping its process. Built-in backends take
// the same path as anyone's. It imports sdk, and no backend.
package plugins

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/cordon/cordon/plugins/spawn"
	"github.com/cordon/cordon/sdk"
)

const filePrefix = "cordon-plugin-"

// Options configures a Manager.
type Options struct {
	Catalog Catalog
	// Dirs are searched for external plugins, which take the place of a built-in
	// backend of the same name. PATH never is.
	Dirs []string
	// Pins maps a backend's name to the SHA-256 of its executable, in hexadecimal.
	Pins map[string]string
	// SocketDir returns a directory that no other account can enter.
	SocketDir func() (string, error)
	Logger    hclog.Logger
}

// Manager runs plugin processes, each from its first call on. It is safe for
// concurrent use.
type Manager struct {
	options Options
	builtin builtinStarter

	mutex   sync.Mutex
	running map[string]*client // by executable
}

// Plugin is a backend in another process.
type Plugin struct {
	sdk.Backend
	Executable string
}

// NewManager starts nothing yet.
func NewManager(options Options) *Manager {
	return &Manager{options: options, builtin: builtinStarter{executable: options.Catalog.Executable}, running: map[string]*client{}}
}

// AdoptEarly connects, in the background, to the process of spawn.Early if there is one.
func (m *Manager) AdoptEarly() {
	if process := spawn.TakeEarly(); process != nil {
		m.builtin.early.Store(process)
		// If this fails, so will the first call, which reports it.
		go m.client(m.builtin.executable, m.builtin.start).connect(context.Background()) //nolint:errcheck
	}
}

// Names lists the built-in backends, then the external ones.
func (m *Manager) Names() []string {
	names := slices.Clone(m.options.Catalog.Backends)
	for _, dir := range m.options.Dirs {
		files, _ := os.ReadDir(dir)
		for _, file := range files {
			if name, ok := strings.CutPrefix(file.Name(), filePrefix); ok && validName(name) && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// Find returns the backend of that name.
func (m *Manager) Find(name string) (Plugin, error) {
	if !validName(name) {
		return Plugin{}, fmt.Errorf("%q is not the name of a backend\n  see the names with: cordon backend ls", name)
	}
	pin := m.options.Pins[name]
	for _, dir := range m.options.Dirs {
		path := filepath.Join(dir, filePrefix+name)
		if _, err := os.Lstat(path); err == nil {
			start := func(env []string) (*spawn.Process, error) { return startExternal(path, pin, env) }
			return Plugin{backend{m.client(path, start), name}, path}, nil
		}
	}
	if own := m.options.Catalog.Executable; pin == "" && slices.Contains(m.options.Catalog.Backends, name) {
		return Plugin{backend{m.client(own, m.builtin.start), name}, own}, nil
	}
	return Plugin{}, fmt.Errorf("there is no backend %q: found no %s in plugin_dirs %q\n  install it there, or choose one of: %s",
		name, filePrefix+name, m.options.Dirs, strings.Join(m.Names(), ", "))
}

func (m *Manager) client(executable string, start func(env []string) (*spawn.Process, error)) *client {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.running[executable] == nil {
		m.running[executable] = &client{options: &m.options, executable: executable, start: start}
	}
	return m.running[executable]
}

func startExternal(path, pin string, env []string) (*spawn.Process, error) {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, fmt.Errorf("%w%s", err, reinstall)
	}
	if err := trust(path, target, pin); err != nil {
		return nil, err
	}
	process, err := spawn.Start(target, []string{path}, env)
	if err != nil {
		return nil, fmt.Errorf("%w%s", err, reinstall)
	}
	return process, nil
}

// Stop ends every plugin process. Sandboxes do not depend on them, and a later
// call starts its plugin again.
func (m *Manager) Stop() {
	m.mutex.Lock()
	clients := slices.Collect(maps.Values(m.running))
	m.mutex.Unlock()
	for _, c := range clients {
		c.stop(nil)
	}
	m.builtin.discard()
}

func validName(name string) bool {
	return name != "" && name != "auto" && name != "none" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_") == ""
}

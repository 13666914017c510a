package core

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/core/internal/resolve"
	"github.com/cordon/cordon/core/internal/rundir"
	"github.com/cordon/cordon/sdk/policy"
)

// places are the host's own directories.
type places struct {
	home string
	// state outlives a restart; runtime holds sockets and temporary files.
	state, runtime string
	// ownRuntime is this host's part of runtime.
	ownRuntime string
	pluginDirs []string
}

func (h *Host) findPlaces() error {
	p := &h.places
	if p.home = config.Home(h.getenv); !filepath.IsAbs(p.home) {
		return errors.New("cannot tell where this account's home is\n  set HOME to an absolute path")
	}
	dir, err := filepath.Abs(h.options.Dir)
	if err != nil {
		return errors.New("the working directory no longer exists\n  change to one that does")
	}
	// ".." in a rule means what it means to the kernel, whatever $PWD says.
	h.options.Dir = resolve.Real(dir)
	p.state = filepath.Join(h.xdgDir("XDG_STATE_HOME", ".local/state"), "cordon")
	// The default does not follow TMPDIR or XDG_RUNTIME_DIR: every process of the
	// account must agree on it, so that each closes it to its sandboxes.
	if p.runtime, err = h.path(config.Item{Value: cmp.Or(h.getenv("CORDON_RUNTIME_DIR"), inTmp("cordon"))}); err != nil {
		return err
	}
	p.ownRuntime = rundir.Name(p.runtime)
	for _, item := range h.options.Config.Items("plugin_dirs", h.options.Config.PluginDirs...) {
		dir, err := h.path(item)
		if err != nil {
			return err
		}
		p.pluginDirs = append(p.pluginDirs, dir)
	}
	return nil
}

func (h *Host) xdgDir(variable, inHome string) string {
	if dir := h.getenv(variable); filepath.IsAbs(dir) {
		return dir
	}
	return filepath.Join(h.places.home, inHome)
}

func inTmp(program string) string { return "/tmp/" + program + "-" + strconv.Itoa(os.Geteuid()) }

// path makes a path from the top level of the config absolute.
func (h *Host) path(item config.Item) (string, error) {
	path, err := resolve.Place{Home: h.places.home, Dir: h.options.Dir}.Path(item)
	return filepath.Clean(path), err
}

// hostEntries are the rules that keep every sandbox from Cordon itself.
func (h *Host) hostEntries(l *launch) ([]resolve.Entry, error) {
	var entries []resolve.Entry
	add := func(mode resolve.Mode, what string, paths ...string) {
		for _, path := range paths {
			if filepath.IsAbs(path) {
				entries = append(entries, resolve.Fixed(mode, policy.Closed, path, "built-in: "+what))
			}
		}
	}
	cfg := h.options.Config
	add(resolve.Private, "cordon's state", h.places.state, filepath.Join(h.places.home, ".local/state/cordon"))
	add(resolve.Private, "cordon's runtime files", h.places.runtime, inTmp("cordon"))

	tmuxSocket, _, _ := strings.Cut(h.getenv("TMUX"), ",")
	add(resolve.Private, "tmux's sockets", inTmp("tmux"), tmuxSocket)
	if dir := h.getenv("TMUX_TMPDIR"); dir != "" {
		add(resolve.Private, "tmux's sockets", filepath.Join(dir, filepath.Base(inTmp("tmux"))))
	}
	if cfg.Tmux.Socket != "" {
		socket, err := h.path(cfg.Items("tmux.socket", cfg.Tmux.Socket)[0])
		if err != nil {
			return nil, err
		}
		add(resolve.Private, "tmux's sockets", socket)
	}

	for _, file := range append(config.Places(h.getenv), filepath.Join(h.places.home, ".config/cordon/config.toml")) {
		add(resolve.Locked, "a place for the config", filepath.Dir(file))
		add(resolve.Private, "the config", file)
	}
	if named := h.getenv("CORDON_CONFIG"); named != "" && !filepath.IsAbs(named) {
		add(resolve.Private, "the config", filepath.Join(h.options.Dir, named))
	}
	add(resolve.Private, "the config", cfg.Source.File, h.getenv("CORDON_CONFIG"))
	add(resolve.Locked, "a plugin directory", h.places.pluginDirs...)

	// The guest is this binary, so it must be readable wherever it lies.
	running, _ := os.Executable()
	add(resolve.Locked, "the running program", h.options.Binary, running)
	entries = append(entries, resolve.Fixed(resolve.Own, policy.Read, h.options.Binary, "built-in: the running program"))

	for _, item := range cfg.Items("private", cfg.Private...) {
		entries = append(entries, resolve.Entry{Item: item, Mode: resolve.Private})
	}
	policies := append(cfg.Defined(), config.Layer{Policy: l.spec.Policy})
	// Whoever can write this file chooses which servers may receive the secrets.
	if trusted := h.getenv("SSL_CERT_FILE"); trusted != "" && slices.ContainsFunc(policies, func(l config.Layer) bool { return len(l.Credentials) > 0 }) {
		trusted, _ = filepath.Abs(trusted)
		add(resolve.Locked, "SSL_CERT_FILE", trusted)
	}
	return append(entries, resolve.Place{Home: h.places.home, Dir: h.options.Dir}.Confidential(policies)...), nil
}

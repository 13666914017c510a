package conformance

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/pelletier/go-toml/v2"
)

const (
	configFile = "$/config.toml"
	policyName = "check"
	// The caller of cordon has this variable, and no policy asks for it.
	callerVariable = "CALLER_TOKEN"
	callerSecret   = "token-of-the-caller"
)

// rules is a [policy.NAME] table.
type rules struct {
	Extends       []string `toml:"extends,omitempty"`
	Grants        []string `toml:"grants,omitempty"`
	Deny          []string `toml:"deny,omitempty"`
	ReadOnly      []string `toml:"read_only,omitempty"`
	Private       []string `toml:"private,omitempty"`
	Own           []string `toml:"own,omitempty"`
	Exchange      string   `toml:"exchange,omitempty"`
	HomeDir       string   `toml:"home_dir,omitempty"`
	HideProcesses *bool    `toml:"hide_processes,omitempty"`
	Network       string   `toml:"network,omitempty"`
	Hosts         []string `toml:"hosts,omitempty"`
	Forward       []string `toml:"forward,omitempty"`
	Publish       []string `toml:"publish,omitempty"`
	Sockets       []string `toml:"sockets,omitempty"`
}

// site is a stage's tree on disk, with all that was started for it.
type site struct {
	kit  *kit
	root string
	// names holds what "${NAME}" stands for, as pairs for a strings.Replacer.
	names   []string
	servers map[string]*server
	// outsider and neighbour start on first use.
	outsider, neighbour *process
	cleanups            []func()
}

func (k *kit) newRoot() string { return k.scratch + "/" + strconv.FormatInt(k.serial.Add(1), 36) }

func (k *kit) newSite(s stage, root string) (_ *site, err error) {
	made := &site{kit: k, root: root, names: []string{"$/", root + "/"}, servers: map[string]*server{}}
	for _, entry := range append([]string{"home/", "work/", "tmp/"}, s.files...) {
		err = errors.Join(err, made.create(entry))
	}
	if err == nil && s.prepare != nil {
		err = s.prepare(made)
	}
	if err == nil {
		err = made.writeConfig(s.rules)
	}
	if err != nil {
		made.close()
		return nil, err
	}
	return made, nil
}

// path expands "$/" and the site's other names.
func (s *site) path(text string) string {
	for pair := range slices.Chunk(s.names, 2) {
		text = strings.ReplaceAll(text, pair[0], pair[1])
	}
	return text
}

func (s *site) define(name, value string) { s.names = append(s.names, "${"+name+"}", value) }

// secretOf is the content of the file that a site has at path.
func secretOf(path string) string { return "secret of <" + filepath.Base(path) + ">" }

// create makes one of a stage's files.
func (s *site) create(entry string) error {
	name, target, isLink := strings.Cut(strings.TrimPrefix(entry, "$/"), " -> ")
	path := s.root + "/" + name
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil || strings.HasSuffix(name, "/") {
		return err
	}
	if isLink {
		return os.Symlink(s.path(target), path)
	}
	return os.WriteFile(path, []byte(secretOf(path)), 0o600)
}

func (s *site) writeConfig(r rules) error {
	for _, list := range []*[]string{&r.Grants, &r.Deny, &r.ReadOnly, &r.Private, &r.Own, &r.Hosts, &r.Forward, &r.Publish, &r.Sockets} {
		*list = s.paths(*list)
	}
	r.Exchange = s.path(r.Exchange)
	text, err := toml.Marshal(struct {
		ProfileRoot string            `toml:"profile_root"`
		PluginDirs  []string          `toml:"plugin_dirs,omitempty"`
		Plugins     map[string]Plugin `toml:"plugin,omitempty"`
		Policies    map[string]rules  `toml:"policy"`
	}{s.path("$/profiles"), s.kit.PluginDirs, s.kit.Plugins, map[string]rules{policyName: r}})
	if err != nil {
		return err
	}
	return os.WriteFile(s.path(configFile), text, 0o600)
}

func (s *site) paths(texts []string) []string {
	expanded := make([]string, len(texts))
	for i, text := range texts {
		expanded[i] = s.path(text)
	}
	return expanded
}

// command runs argv in $/work, in a session of its own, with none of our environment.
func (s *site) command(argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.kit.ctx, argv[0], argv[1:]...)
	cmd.Dir = s.path("$/work")
	cmd.Env = s.paths([]string{
		"HOME=$/home", "XDG_STATE_HOME=$/state", "CORDON_RUNTIME_DIR=$/r", "TMPDIR=$/tmp", callerVariable + "=" + callerSecret,
	})
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = time.Second
	return cmd
}

func (s *site) onClose(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

func (s *site) close() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
	_ = os.RemoveAll(s.root) // Run removes what is left
}

// Package resolve turns the layers of a policy into one plain value: path rules
// free of symbolic links, an environment and a working directory. It reads the
// file system and changes nothing.
package resolve

import (
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/core/internal/resolve/gitconfig"
	"github.com/cordon/cordon/sdk/policy"
)

// MaxRules bounds the paths that one policy may name, matches of globs included.
const MaxRules = 20000

// usualPaths is more than the default policy names. Growing to that size would cost
// a start as much as looking at them.
const usualPaths = 224

// Input is all that a policy depends on besides the file system.
type Input struct {
	Layers config.Layers
	Place
	// Named is set if the user was named rather than the default.
	Named bool
	// DirChosen is set if the caller named Dir, and so wants to start there.
	DirChosen bool
	// Interpreters are programs whose installations are opened for any user.
	Interpreters []string
	// Unconfined is set for the backend that enforces nothing, where all of PATH works.
	Unconfined bool
	// Environ is the caller's environment.
	Environ []string
	// Temp is the sandbox's own temporary directory.
	Temp string
	// Entries are the rules that come from the host and not from a policy.
	Entries []Entry
}

// Resolved is a policy with nothing left to look up.
type Resolved struct {
	Policy policy.Policy
	// Entries are the rules as written, with their resolved paths.
	Entries []Entry
	// Make lists the directories to create before the start.
	Make []string
	// Files maps the files to write in the temporary directory to their content.
	Files map[string]string
	// Env is the environment of commands, Dir their working directory, and Command
	// the one to run when none is given.
	Env      []string
	Dir      string
	Command  []string
	Home     string
	Exchange string

	sources map[string]source
}

// Source returns the entry that gave the rule at exactly this path.
func (r *Resolved) Source(path string) Entry {
	s, ok := r.sources[path]
	if !ok {
		return Entry{}
	}
	entry := *s.Entry
	entry.Access = s.access
	return entry
}

// Resolve computes the policy, or says which setting stands in the way.
func Resolve(in Input) (*Resolved, error) {
	return (&resolver{Input: in, tree: newTree(usualPaths * 5 / 4)}).resolve()
}

func (r *resolver) resolve() (*Resolved, error) {
	r.realHome, r.env, r.gitConfigs = r.tree.find(r.Home).path, map[string]string{}, map[string][]gitconfig.Setting{}
	for _, step := range []func() error{
		r.collect, r.followMoves, r.guardWorkspace, r.guardSecrets, r.noteGrants, r.checkRelative,
		r.openRepository, r.openToolchains, r.protect, r.matchPatterns, r.flatten, r.settings, r.sockets,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return &r.out, nil
}

type resolver struct {
	Input
	tree     *tree
	realHome string
	// granted holds the written grants, without what narrows them.
	granted policy.Rules
	// perGrant, relative and patterns are the written rules that wait for the grants.
	perGrant, relative []Entry
	patterns           []pattern
	// checkout is the repository around the working directory, if that was opened.
	checkout checkout
	// keepsWorktrees is set if the records of some worktree are read-only.
	keepsWorktrees bool
	gitConfigs     map[string][]gitconfig.Setting
	// env holds the variables that Cordon sets. The policy's own come on top.
	env map[string]string
	out Resolved
}

func (r *resolver) noteGrants() error {
	rules := make([]policy.Rule, 0, 64)
	for i := range r.out.Entries {
		if e := &r.out.Entries[i]; e.opens() {
			rules = append(rules, policy.Rule{Path: e.Path, Access: e.Access})
		}
	}
	r.granted = policy.NewRules(rules...)
	return nil
}

// isOpen reports whether the finished policy lets path be read.
func (r *resolver) isOpen(path string) bool {
	return r.out.Policy.Paths.Access(r.tree.find(path).path) != policy.Closed
}

func (r *resolver) settings() error {
	r.out.Policy.HostNetwork = r.hostNetwork()
	r.out.Policy.HideProcesses = r.Named
	for _, layer := range r.Layers {
		if layer.HideProcesses != nil {
			r.out.Policy.HideProcesses = *layer.HideProcesses
		}
		if len(layer.Command) > 0 {
			r.out.Command = slices.Clone(layer.Command)
		}
	}
	for i, arg := range r.out.Command {
		r.out.Command[i] = r.Expand(arg)
	}
	r.out.Home = r.Profile
	if r.usesRealHome() {
		r.out.Home = r.Home
	}
	r.out.Env = r.environment()
	return r.startDir()
}

func (r *resolver) hostNetwork() bool {
	return r.Layers.Last("network", func(p config.Policy) string { return p.Network }).Value == "host"
}

func (r *resolver) usesRealHome() bool {
	if chosen := r.Layers.Last("home_dir", func(p config.Policy) string { return p.HomeDir }).Value; chosen != "" {
		return chosen == "real"
	}
	return !r.Named && slices.ContainsFunc(r.out.Entries, func(e Entry) bool { return e.Mode == Grant && e.Path == r.realHome })
}

// startDir is the caller's directory where that is wanted and open, and else HOME.
func (r *resolver) startDir() error {
	dir := r.tree.find(r.Dir)
	open := dir.kind == policy.Directory && r.out.Policy.Paths.Access(dir.path) != policy.Closed
	granted := slices.ContainsFunc(r.out.Entries, func(e Entry) bool { return e.Mode == Grant && e.namesCwd() })
	switch {
	case open && (r.DirChosen || !r.Named || granted):
		r.out.Dir = dir.path
	case r.DirChosen && dir.kind != policy.Directory:
		return arguments.Errorf("the working directory %s does not exist", r.Dir).Fix("check -C")
	case r.DirChosen:
		return arguments.Errorf("the working directory %s is not open to this policy", r.Dir).Fix("grant it, as with: --ro cwd")
	case r.Named && r.isOpen(r.out.Home):
		r.out.Dir = r.out.Home
	default:
		r.out.Dir = r.Profile
	}
	return nil
}

var arguments = config.Origin{File: "arguments"}

// sockets resolves the named unix sockets, which need no grant.
func (r *resolver) sockets() error {
	for _, item := range r.Layers.List("sockets", func(p config.Policy) []string { return p.Sockets }) {
		path, err := r.Path(item)
		if err != nil {
			return err
		}
		found := r.tree.find(path)
		if !found.is(syscall.S_IFSOCK) {
			return item.Origin.Errorf("%s is not a unix socket", path).Fix("start its server first, or correct the path")
		}
		for _, e := range r.out.Entries {
			if e.Mode == Private && e.Builtin && policy.Contains(e.Path, found.path) && !r.isOpen(found.path) {
				return item.Origin.Errorf("the socket %s is private (%s)", path, e.Origin).Fix("it would lead out of the sandbox; remove this entry")
			}
		}
		if err := r.refusePlantedLink(Entry{Item: item, Path: found.path, links: found.links}, r.out.Policy.Paths); err != nil {
			return err
		}
		r.out.Policy.Sockets = append(r.out.Policy.Sockets, found.path)
		r.addLinks(found.links)
	}
	slices.Sort(r.out.Policy.Sockets)
	r.out.Policy.Sockets = slices.Compact(r.out.Policy.Sockets)
	slices.SortFunc(r.out.Policy.Links, func(a, b policy.Link) int { return strings.Compare(a.Path, b.Path) })
	r.out.Policy.Links = slices.Compact(r.out.Policy.Links)
	return nil
}

func (r *resolver) addLinks(links []policy.Link) {
	r.out.Policy.Links = append(r.out.Policy.Links, links...)
}

// Real returns path with every link resolved, as far as it exists.
func Real(path string) string { return filepath.Clean(newTree(0).find(path).path) }

package resolve

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/cordon/cordon/core/internal/resolve/gitconfig"
	"github.com/cordon/cordon/sdk/policy"
)

// gitOrigin is the origin of the rules that keep git's hooks and config read-only.
const gitOrigin = "built-in: files that git obeys"

// gitGuard gathers the files through which a repository could make the host's git
// run a command.
type gitGuard struct {
	*resolver
	// hooksPaths are the values of core.hooksPath in the account's own config.
	hooksPaths []string
	seen       map[string]bool
	entries    []Entry
}

// filesThatGitObeys protects the repositories at the roots of these writable
// grants, and the one around the working directory.
func (r *resolver) filesThatGitObeys(roots []string) []Entry {
	g := gitGuard{resolver: r, seen: map[string]bool{}}
	for _, file := range r.accountGitConfigs() {
		g.hooksPaths = append(g.hooksPaths, g.config(file)...)
	}
	g.hooks("", slices.DeleteFunc(slices.Clone(g.hooksPaths), func(path string) bool { return !filepath.IsAbs(r.gitPath(path)) }))
	if c, ok := r.enclosingCheckout(); ok {
		g.checkout(c.top)
	}
	// A repository made here would be the one that the prompt of the person's shell asks.
	if cwd := r.tree.find(r.Dir).path; r.checkout.top != "" && r.checkout.top != cwd && !isEmpty(cwd) {
		g.keep(cwd + "/.git")
		g.keepAbsent(cwd + "/HEAD")
	}
	for _, root := range roots {
		if r.tree.exists(root+"/HEAD") && r.tree.exists(root+"/objects") {
			g.gitDirectory(root, "")
		}
		g.checkout(root)
	}
	return g.entries
}

func (g *gitGuard) first(what, path string) bool {
	key := what + path
	defer func() { g.seen[key] = true }()
	return !g.seen[key]
}

func (g *gitGuard) keep(path string) {
	if g.first("keep", path) {
		g.entries = append(g.entries, Fixed(ReadOnly, policy.Read, path, gitOrigin))
	}
}

// keepAbsent keeps a directory from becoming a bare repository with a config of its own.
func (g *gitGuard) keepAbsent(head string) {
	if !g.tree.exists(head) {
		g.keep(head)
	}
}

func (g *gitGuard) checkout(top string) {
	c, ok := g.checkoutAt(top)
	if !ok || !g.first("checkout", top) {
		return
	}
	g.keepAbsent(join(top, "HEAD")) // git would turn to it once .git/HEAD is spoilt
	// The rules beneath a link to a directory keep that link in place.
	if dotGit := join(top, ".git"); g.tree.find(dotGit).kind == policy.Directory {
		g.gitDirectory(dotGit, top)
	} else {
		g.keep(dotGit)
		g.gitDirectory(c.gitDir, top)
	}
	for _, s := range g.gitConfig(top + "/.gitmodules") {
		if s.Key == "submodule.path" && filepath.IsLocal(s.Value) {
			g.checkout(g.pathIn(top, s.Value))
		}
	}
}

// gitDirectory protects dir, whose checkout is top, with the directories nested in it.
func (g *gitGuard) gitDirectory(dir, top string) {
	written := dir
	if dir = g.tree.find(dir).path; g.tree.look(dir).kind != policy.Directory || !g.first("directory", dir+"\x00"+top) {
		return
	}
	g.keep(written + "/commondir")
	common := g.commonDir(dir)
	g.hooks(top, slices.Concat([]string{common + "/hooks"}, g.hooksPaths, g.config(common+"/config"), g.config(dir+"/config.worktree")))
	if common != dir {
		g.keep(dir + "/gitdir") // it tells the next launch which .git file to protect
		g.gitDirectory(common, "")
	}
	if g.first("nested", dir) {
		g.nested(dir + "/modules")
		g.nested(dir + "/worktrees")
	}
}

// nested protects the git directories in dir. It descends, since a submodule's name
// may hold slashes, and it knows them by files that no sandbox can remove.
func (g *gitGuard) nested(dir string) {
	found := g.tree.find(dir)
	if found.kind != policy.Directory || !g.first("list", found.path) {
		return
	}
	children, err := readDir(found.path)
	if os.IsPermission(err) {
		g.keep(dir)
	}
	slices.SortFunc(children, func(a, b fs.DirEntry) int { return policy.ComparePaths(a.Name(), b.Name()) })
	isGitDir := g.tree.exists(dir+"/config") && g.tree.exists(dir+"/objects")
	for _, child := range children {
		path := found.path + "/" + child.Name()
		switch config := g.tree.find(path + "/config"); {
		case !child.IsDir(), isGitDir && config.kind == policy.Absent && isGitsOwn(child.Name()):
		case config.barrier != "":
			g.keep(path)
		case g.tree.exists(path + "/commondir"):
			g.linkedWorktree(path)
		case config.kind != policy.Absent:
			g.pointingBack(path)
			fallthrough
		default:
			g.nested(path)
		}
	}
}

func isGitsOwn(name string) bool {
	return slices.Contains([]string{"objects", "refs", "logs", "hooks", "info", "branches", "lfs", "rr-cache", "modules", "worktrees"}, name)
}

func (g *gitGuard) pointingBack(gitDir string) {
	top := g.workTree(gitDir)
	g.gitDirectory(gitDir, top)
	if top != "" {
		g.checkout(top)
	}
}

// linkedWorktree keeps all the records of a worktree that the sandbox cannot see,
// which git would take for abandoned and prune.
func (g *gitGuard) linkedWorktree(gitDir string) {
	top := g.workTree(gitDir)
	if top != "" && top != g.resolver.checkout.top && g.granted.Access(top) == policy.Closed {
		g.keep(gitDir)
		g.keepsWorktrees = true
	} else {
		g.pointingBack(gitDir)
	}
}

// config protects a config file and all that it may include, whatever the
// condition. It returns their values of core.hooksPath.
func (g *gitGuard) config(file string) (hooksPaths []string) {
	g.followGitConfig(file, func(string, string) bool { return true }, func(file string) bool {
		g.keep(file)
		return true
	}, func(s gitconfig.Setting) {
		if s.Key == "core.hookspath" && s.Value != "" {
			hooksPaths = append(hooksPaths, s.Value)
		}
	})
	return hooksPaths
}

// hooks protects directories of hooks, and the scripts that are linked into them.
func (g *gitGuard) hooks(top string, dirs []string) {
	for _, dir := range dirs {
		if dir = g.gitPath(dir); top == "" && !filepath.IsAbs(dir) {
			continue
		}
		if dir = absolute(top, dir); !g.first("hooks", dir) {
			continue
		}
		g.keep(dir)
		for _, hook := range list(g.tree.find(dir).path) {
			if hook.Type() == fs.ModeSymlink {
				g.keep(dir + "/" + hook.Name())
			}
		}
	}
}

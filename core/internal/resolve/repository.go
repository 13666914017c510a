package resolve

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/cordon/cordon/core/internal/resolve/gitconfig"
	"github.com/cordon/cordon/sdk/policy"
)

// checkout is a git working tree.
type checkout struct {
	// top holds .git, which is gitDir or a file that names it.
	top, gitDir string
}

// checkoutAt reads dir/.git, and believes it.
func (r *resolver) checkoutAt(dir string) (checkout, bool) {
	dotGit := r.tree.find(join(dir, ".git"))
	c := checkout{top: dir, gitDir: dotGit.path}
	if target, ok := strings.CutPrefix(r.tree.read(dotGit.path), "gitdir: "); ok {
		c.gitDir = r.pathIn(dir, target)
	}
	return c, dotGit.kind != policy.Absent
}

func (r *resolver) enclosingCheckout() (checkout, bool) {
	for dir := r.tree.find(r.Dir).path; ; dir = filepath.Dir(dir) {
		if c, ok := r.checkoutAt(dir); ok || dir == "/" {
			return c, ok
		}
	}
}

// pathIn resolves a path that one of git's files in dir holds.
func (r *resolver) pathIn(dir, text string) string {
	return r.tree.find(absolute(dir, strings.TrimRight(text, "\r\n"))).path
}

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return join(dir, path)
}

// commonDir is the git directory that holds the objects, hooks and config.
func (r *resolver) commonDir(gitDir string) string {
	return r.pathIn(gitDir, r.tree.read(gitDir+"/commondir"))
}

// workTree is the checkout that a linked worktree's or a submodule's git directory
// points back to, or "".
func (r *resolver) workTree(gitDir string) string {
	if back := r.tree.read(gitDir + "/gitdir"); back != "" && r.tree.exists(gitDir+"/commondir") {
		return r.tree.find(filepath.Dir(absolute(gitDir, strings.TrimRight(back, "\r\n")))).path
	}
	settings := slices.Concat(r.gitConfig(gitDir+"/config"), r.gitConfig(gitDir+"/config.worktree"))
	if back := gitconfig.Last(settings, "core.worktree"); back != "" {
		return r.pathIn(gitDir, back)
	}
	return ""
}

// ownedGitDir returns the directory that git needs in order to work in c, or "" if
// c has no proven claim to it. Whoever can write a checkout can make its .git name
// any repository, but cannot make that repository point back.
func (r *resolver) ownedGitDir(c checkout) string {
	dir := c.gitDir
	switch {
	case dir == join(c.top, ".git"):
	case policy.Contains(c.top, dir) || r.workTree(dir) != c.top:
		return ""
	case r.tree.exists(dir + "/commondir"):
		if dir = r.commonDir(dir); filepath.Dir(c.gitDir) != dir+"/worktrees" {
			return ""
		}
	}
	if !r.tree.exists(dir+"/HEAD") || !r.tree.exists(dir+"/objects") {
		return ""
	}
	return dir
}

// openRepository lets git work where the default policy's working directory is only
// a part of a repository: the rest of the checkout can be read, and the git
// directory written.
func (r *resolver) openRepository() error {
	i := slices.IndexFunc(r.out.Entries, Entry.isWorkspace)
	if i < 0 || r.Named {
		return nil
	}
	cwd := r.out.Entries[i].Path
	c, ok := r.enclosingCheckout()
	if !ok || c.top == cwd && c.gitDir == join(cwd, ".git") {
		return nil
	}
	gitDir := r.ownedGitDir(c)
	if gitDir == "" || !r.mayOpen(gitDir) || c.top != cwd && !r.mayOpen(c.top) {
		return nil
	}
	access := r.granted.Access(cwd)
	if grant, ok := r.granted.Deciding(gitDir); ok && policy.Contains(filepath.Dir(gitDir), grant.Path) {
		access = grant.Access // a grant that names the repository has the last word
	}
	r.checkout = c
	const what = "built-in: the repository around the working directory"
	return r.addAll([]Entry{discover(policy.Read, c.top, what), discover(access, gitDir, what)})
}

// mayOpen reports whether dir can be a project of this account's.
func (r *resolver) mayOpen(dir string) bool {
	n := r.tree.look(dir)
	return (n.owner == os.Geteuid() || r.isSafeDirectory(dir)) && n.mode&syscall.S_ISVTX == 0 && !r.tooBroad(dir) && !r.isDenied(dir)
}

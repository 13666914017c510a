package resolve

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/cordon/cordon/sdk/policy"
)

const gitOrigin = "built-in: files that git obeys"

// enclosingRepository protects the repository around the working directory.
func (r *resolver) enclosingRepository() []Entry {
	for dir := r.tree.find(r.Dir).path; dir != "/"; dir = filepath.Dir(dir) {
		if entries := r.repository(dir); entries != nil {
			return entries
		}
	}
	return nil
}

// repository makes read-only the files through which the repository checked out
// at dir could make the host's git run a command.
func (r *resolver) repository(dir string) []Entry {
	dotGit := dir + "/.git"
	switch r.tree.find(dotGit).kind {
	case policy.Directory:
		return r.gitDirectory(dotGit)
	case policy.File:
		entries := []Entry{Fixed(ReadOnly, policy.Read, dotGit, gitOrigin)}
		if target, ok := strings.CutPrefix(smallFile(dotGit), "gitdir: "); ok {
			entries = append(entries, r.gitDirectory(absolute(dir, strings.TrimSpace(target)))...)
		}
		return entries
	default:
		return nil
	}
}

func (r *resolver) gitDirectory(dir string) []Entry {
	var entries []Entry
	for _, name := range []string{"hooks", "config", "commondir", "config.worktree"} {
		entries = append(entries, Fixed(ReadOnly, policy.Read, dir+"/"+name, gitOrigin))
	}
	for _, nested := range append(r.gitDirectoriesIn(dir+"/modules"), r.gitDirectoriesIn(dir+"/worktrees")...) {
		entries = append(entries, r.gitDirectory(nested)...)
	}
	return entries
}

// gitDirectoriesIn descends, since a submodule's name may hold slashes.
func (r *resolver) gitDirectoriesIn(dir string) []string {
	if r.tree.look(dir).kind != policy.Directory {
		return nil
	}
	var dirs []string
	children, _ := os.ReadDir(dir)
	for _, child := range children {
		if path := dir + "/" + child.Name(); child.IsDir() && r.tree.look(path+"/HEAD").kind != policy.Absent {
			dirs = append(dirs, path)
		} else {
			dirs = append(dirs, r.gitDirectoriesIn(path)...)
		}
	}
	return dirs
}

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}

// smallFile reads a regular file that a sandbox may have written, or returns "".
func smallFile(path string) string {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	text, _ := io.ReadAll(io.LimitReader(file, 1<<20))
	return string(text)
}

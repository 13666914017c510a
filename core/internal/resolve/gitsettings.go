package resolve

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cordon/cordon/core/internal/resolve/gitconfig"
)

const systemGitConfig = "/etc/gitconfig"

// accountGitConfigs lists the files that git reads outside any repository, in order.
func (r *resolver) accountGitConfigs() []string {
	files := []string{cmp.Or(r.getpath("GIT_CONFIG_SYSTEM"), systemGitConfig)}
	if r.getenv("GIT_CONFIG_NOSYSTEM") != "" {
		files = nil
	}
	if named := r.getpath("GIT_CONFIG_GLOBAL"); named != "" {
		return append(files, named)
	}
	return append(files, r.configHome()+"/git/config", r.Home+"/.gitconfig")
}

func (r *resolver) configHome() string {
	return cmp.Or(r.getpath("XDG_CONFIG_HOME"), r.Home+"/.config")
}

// gitPath expands the "~" of a path in git's config.
func (r *resolver) gitPath(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return r.Home + "/" + rest
	}
	return path
}

// gitConfig parses one file, once.
func (r *resolver) gitConfig(file string) []gitconfig.Setting {
	file = r.tree.find(file).path
	settings, known := r.gitConfigs[file]
	if !known {
		settings = gitconfig.Parse(r.tree.read(file))
		r.gitConfigs[file] = settings
	}
	return settings
}

// followGitConfig reports the settings of a file, with those of each include whose
// condition applies in its place. It reads only files that enter agrees to.
func (r *resolver) followGitConfig(file string, applies func(file, condition string) bool, enter func(file string) bool, report func(gitconfig.Setting)) {
	const maxDepth = 10 // git's own limit
	seen := map[string]bool{}
	var follow func(file string, depth int)
	follow = func(file string, depth int) {
		path := r.tree.find(file).path
		if depth > maxDepth || !enter(file) || seen[path] {
			return
		}
		seen[path] = true
		for _, s := range r.gitConfig(path) {
			if s.Value != "" && (s.Key == "include.path" || s.Key == "includeif.path" && applies(file, s.Subsection)) {
				follow(absolute(file[:strings.LastIndexByte(file, '/')+1], r.gitPath(s.Value)), depth+1)
			} else {
				report(s)
			}
		}
	}
	follow(file, 0)
}

// accountGitSettings is the person's own config as it applies in the working
// directory, without the files that a rule denies.
func (r *resolver) accountGitSettings() []gitconfig.Setting {
	var settings []gitconfig.Setting
	for _, file := range r.accountGitConfigs() {
		r.followGitConfig(file, r.includeApplies, func(file string) bool {
			f := r.tree.find(file)
			return f.err == nil && !r.isDenied(f.path)
		}, func(s gitconfig.Setting) { settings = append(settings, s) })
	}
	return settings
}

// includeApplies evaluates the condition of an includeIf that stands in file.
func (r *resolver) includeApplies(file, condition string) bool {
	c, ok := r.enclosingCheckout()
	if !ok { // the repository that git init would make
		c.gitDir = join(r.tree.find(r.Dir).path, ".git")
	}
	kind, glob, _ := strings.Cut(condition, ":")
	if strings.HasSuffix(glob, "/") {
		glob += "**/*"
	}
	matches := func(glob, text string) bool {
		if kind == "gitdir/i" {
			glob, text = strings.ToLower(glob), strings.ToLower(text)
		}
		matched, _ := doublestar.Match(glob, text)
		return matched
	}
	switch kind {
	case "gitdir", "gitdir/i":
		if rest, ok := strings.CutPrefix(glob, "./"); ok {
			glob = join(filepath.Dir(r.tree.find(file).path), rest)
		} else if glob = r.gitPath(glob); !filepath.IsAbs(glob) {
			return matches("**/"+glob, c.gitDir)
		}
		start, names := splitPattern(glob)
		return matches(filepath.Join(append([]string{r.tree.find(start).path}, names...)...), c.gitDir)
	case "onbranch":
		branch, ok := strings.CutPrefix(strings.TrimSpace(r.tree.read(c.gitDir+"/HEAD")), "ref: refs/heads/")
		return ok && matches(glob, branch)
	case "hasconfig":
		glob, ok := strings.CutPrefix(glob, "remote.*.url:")
		return ok && slices.ContainsFunc(r.gitConfig(r.commonDir(c.gitDir)+"/config"), func(s gitconfig.Setting) bool {
			return s.Key == "remote.url" && matches(glob, s.Value)
		})
	}
	return false
}

// isSafeDirectory reports whether the person has told git to trust the repository
// that dir belongs to, though another account owns it.
func (r *resolver) isSafeDirectory(dir string) bool {
	safe := false
	for _, s := range r.accountGitSettings() {
		if s.Key == "safe.directory" {
			named := r.gitPath(s.Value)
			safe = named != "" && (safe || named == "*" || filepath.IsAbs(named) && r.tree.find(named).path == strings.TrimSuffix(dir, "/.git"))
		}
	}
	return safe
}

// carried reports whether a setting comes along into the sandbox: those that say
// who the person is and what a commit of theirs looks like. None holds a secret.
func carried(s gitconfig.Setting) bool {
	if strings.HasPrefix(s.Key, "filter.") {
		return s.Subsection == "lfs" // without it, large files would be committed whole
	}
	return s.Subsection == "" && slices.Contains([]string{
		"user.name", "user.email", "user.useconfigonly", "author.name", "author.email", "committer.name", "committer.email",
		"safe.directory", "init.defaultbranch", "core.autocrlf", "core.eol", "core.safecrlf", "core.quotepath",
		"pull.rebase", "pull.ff", "push.default", "merge.ff", "merge.conflictstyle", "rebase.autosquash", "rebase.autostash",
	}, s.Key)
}

// gitEnvironment gives git the person's settings as its system config, which ranks
// lowest, and steers it round the files that are closed: it stops at one that it
// can see but not read.
func (r *resolver) gitEnvironment() {
	var settings []gitconfig.Setting
	if !r.Named {
		settings = r.carriedGitSettings()
	}
	if r.keepsWorktrees { // it would fail at their reflogs, and leave a log that stops the host's
		settings = append(settings, gitconfig.Setting{Key: "gc.auto", Value: "0"})
	}
	systemIsOpen := r.isOpen(systemGitConfig)
	switch {
	case len(settings) > 0:
		if systemIsOpen {
			settings = slices.Insert(settings, 0, gitconfig.Setting{Key: "include.path", Value: systemGitConfig})
		}
		r.env["GIT_CONFIG_SYSTEM"] = r.provide(".gitconfig", gitconfig.Format(settings))
	case !systemIsOpen && r.tree.exists(systemGitConfig):
		r.env["GIT_CONFIG_SYSTEM"] = "/dev/null"
	}
	if r.out.Home != r.Profile && !r.gitConfigIsOpen(r.Home+"/.gitconfig") {
		r.env["GIT_CONFIG_GLOBAL"] = r.Profile + "/.gitconfig"
	}
}

// gitConfigIsOpen reports whether the sandbox can read file and all that it includes.
func (r *resolver) gitConfigIsOpen(file string) bool {
	open := r.isOpen(file)
	r.followGitConfig(file, r.includeApplies, func(file string) bool {
		open = open && (r.isOpen(file) || !r.tree.exists(file))
		return open
	}, func(gitconfig.Setting) {})
	return open
}

func (r *resolver) carriedGitSettings() []gitconfig.Setting {
	all := r.accountGitSettings()
	var settings []gitconfig.Setting
	for _, s := range all {
		if s.Key == "safe.directory" {
			s.Value = r.gitPath(s.Value)
		}
		if carried(s) {
			settings = append(settings, s)
		}
	}
	// Without the person's ignore file, git add would commit what it keeps out. The
	// name is checked since a sandbox may have made it a link to some other file.
	named := cmp.Or(r.gitPath(gitconfig.Last(all, "core.excludesfile")), r.configHome()+"/git/ignore")
	file := r.tree.find(absolute(r.Dir, named))
	name := strings.ToLower(filepath.Base(file.path))
	if file.err == nil && filepath.IsAbs(named) && (strings.Contains(name, "ignore") || strings.Contains(name, "exclude")) && !r.isDenied(file.path) {
		settings = append(settings, gitconfig.Setting{Key: "core.excludesfile", Value: r.provide(".gitexclude", r.tree.read(file.path))})
	}
	return settings
}

// provide puts a file in the temporary directory, and returns its path.
func (r *resolver) provide(name, content string) string {
	if r.out.Files == nil {
		r.out.Files = map[string]string{}
	}
	path := join(r.Temp, name)
	r.out.Files[path] = content
	return path
}

package resolve

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/sdk/policy"
)

const defaultPath = "/usr/local/bin:/usr/bin:/bin"

func lookup(environ []string, name string) string {
	for _, variable := range slices.Backward(environ) {
		if has, value, _ := strings.Cut(variable, "="); has == name {
			return value
		}
	}
	return ""
}

func (r *resolver) getenv(name string) string { return lookup(r.Environ, name) }

// getpath is getenv for a variable that counts only if it holds an absolute path.
func (r *resolver) getpath(name string) string {
	if path := r.getenv(name); filepath.IsAbs(path) {
		return path
	}
	return ""
}

// environment starts empty, and takes what Cordon sets and what the policy names.
func (r *resolver) environment() []string {
	env := r.env
	env["HOME"], env["CORDON_USER"], env["PATH"] = r.out.Home, r.User, r.searchPath()
	if r.out.Exchange != "" {
		env["CORDON_EXCHANGE"] = r.out.Exchange
	}
	// Under Landlock there is no /tmp, and not every program asks TMPDIR.
	env["TMPDIR"], env["TMP"], env["TEMP"], env["TMUX_TMPDIR"], env["TMPPREFIX"] = r.Temp, r.Temp, r.Temp, r.Temp, r.Temp+"/zsh"
	if r.out.Home != r.Profile {
		r.cachesInProfile()
	}
	r.gitEnvironment()
	if !r.Named {
		// The person's choice of name, and of a version among those installed.
		r.pass("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "EMAIL",
			"GOTOOLCHAIN", "PYENV_VERSION", "RBENV_VERSION", "NODENV_VERSION", "RUSTUP_TOOLCHAIN")
	}
	for _, layer := range r.Layers {
		for _, variable := range layer.Env {
			if name, value, sets := strings.Cut(variable, "="); sets {
				env[name] = r.Expand(value)
			} else {
				r.pass(name)
			}
		}
	}
	list := make([]string, 0, len(env))
	for _, name := range slices.Sorted(maps.Keys(env)) {
		list = append(list, name+"="+env[name])
	}
	return list
}

// pass hands on the caller's variables of these names. A final "*" is any ending.
func (r *resolver) pass(names ...string) {
	for _, variable := range r.Environ {
		name, value, ok := strings.Cut(variable, "=")
		if ok && slices.ContainsFunc(names, func(wanted string) bool {
			prefix, anyEnding := strings.CutSuffix(wanted, "*")
			return name == wanted || anyEnding && strings.HasPrefix(name, prefix)
		}) {
			r.env[name] = value
		}
	}
}

// cachesInProfile keeps caches out of the real home, where the host's builds would
// trust what a sandbox left.
func (r *resolver) cachesInProfile() {
	for name, dir := range map[string]string{
		"XDG_CACHE_HOME": ".cache", "GOCACHE": ".cache/go-build", "GOPATH": "go", "GOMODCACHE": "go/pkg/mod",
		"CARGO_HOME": ".cargo", "npm_config_cache": ".npm", "YARN_CACHE_FOLDER": ".cache/yarn",
		"PIP_CACHE_DIR": ".cache/pip", "UV_CACHE_DIR": ".cache/uv", "GRADLE_USER_HOME": ".gradle", "CCACHE_DIR": ".cache/ccache",
	} {
		r.env[name] = join(r.Profile, dir)
	}
	if !r.isOpen(r.Home + "/.config") {
		r.env["XDG_CONFIG_HOME"] = r.Profile + "/.config"
	}
}

// searchPath is the caller's PATH without the closed directories. Under Landlock
// their programs can be seen but not run, and would hide those that can.
func (r *resolver) searchPath() string {
	dirs := filepath.SplitList(r.getenv("PATH"))
	var single map[string]bool // directories of which only some programs are open
	dirs = slices.DeleteFunc(dirs, func(dir string) bool {
		if r.Unconfined || !filepath.IsAbs(dir) {
			return false
		}
		f := r.tree.find(dir)
		if r.out.Policy.Paths.Access(f.path) == policy.Closed {
			if single == nil {
				single = r.directoriesOfGrantedFiles()
			}
			if !single[f.path] {
				return true
			}
		}
		r.addLinks(f.links)
		return false
	})
	return cmp.Or(strings.Join(dirs, ":"), defaultPath)
}

func (r *resolver) directoriesOfGrantedFiles() map[string]bool {
	dirs := map[string]bool{}
	for i := range r.out.Entries {
		if e := &r.out.Entries[i]; e.Mode == Grant && e.Kind == policy.File {
			dirs[filepath.Dir(e.Path)] = true
			for _, l := range e.links {
				dirs[filepath.Dir(l.Path)] = true
			}
		}
	}
	return dirs
}

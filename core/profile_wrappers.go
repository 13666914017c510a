package core

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/core/internal/profile/mcpfile"
	"github.com/cordon/cordon/core/internal/resolve"
	"github.com/cordon/cordon/sdk/policy"
)

// restorePath is for login shells, whose system-wide files may set PATH anew.
const restorePath = `# Keeps the policy's programs first on PATH.
if [ -n "$CORDON_PATH" ]; then export PATH="$CORDON_PATH:$PATH"; fi
`

// addWrappers puts the policy's wrappers in the kit, and returns the rules that
// let the real programs run.
func (p *userProfile) addWrappers(l *launch) ([]resolve.Entry, error) {
	scripts := map[string]string{}
	for _, layer := range l.layers {
		for name, script := range layer.Wrappers {
			if name == "" || name[0] == '.' || strings.ContainsAny(name, "/: \x00") {
				return nil, layer.Origin("wrappers."+name).Errorf("%q is not the name of a program", name).Fix("name it as it is found on PATH")
			}
			scripts[name] = strings.ReplaceAll(script, "\r\n", "\n")
		}
	}
	maps.DeleteFunc(scripts, func(_, script string) bool { return script == "" })
	if len(scripts) == 0 {
		return nil, nil
	}
	if strings.Contains(p.root.Path, ":") {
		return nil, fmt.Errorf("the profile root %s has a colon in it, which cannot stand in PATH\n  name another one", p.root.Path)
	}
	c := &p.contents
	c.wrapped, c.Kit[mcpFile], c.Kit["mcp.sh"] = true, c.mcp.Text, c.mcp.Calls()
	c.Seeds[".profile"], c.Seeds[".zprofile"] = restorePath, restorePath
	finder := programFinder{dirs: p.searchPath(l), profile: p.path}
	if slices.ContainsFunc(l.layers, func(layer config.Layer) bool { return slices.Contains(layer.Grants, "cwd:rw") }) {
		finder.workspace = resolve.Real(l.place.Dir)
	}
	for _, name := range slices.Sorted(maps.Keys(scripts)) {
		missing := "cordon: " + name + " was not on PATH when this sandbox started; install it, and start again"
		c.Kit["bin/"+name] = fmt.Sprintf(wrapperScript, mcpfile.Quote(finder.open(name, true)), mcpfile.Quote(missing), scripts[name])
	}
	c.interpreters = finder.interpreters
	return finder.entries, nil
}

const wrapperScript = `#!/bin/sh
program=%s
program=${CORDON_PROGRAM:-$program} kit=${0%%/bin/*}
unset CORDON_PROGRAM
[ -n "$program" ] || { echo %s >&2; exit 127; }
%s
`

// throughWrapper gives a command that names a wrapped program by its path to the
// wrapper, which PATH does for one that is named plainly.
func throughWrapper(argv, env []string) (wrappedArgv, wrappedEnv []string) {
	i := slices.IndexFunc(env, func(variable string) bool { return strings.HasPrefix(variable, "CORDON_PATH=") })
	if i < 0 || len(argv) == 0 || !strings.Contains(argv[0], "/") {
		return argv, env
	}
	dir, _, _ := strings.Cut(strings.TrimPrefix(env[i], "CORDON_PATH="), ":")
	wrapper := filepath.Join(dir, filepath.Base(argv[0]))
	if info, err := os.Lstat(wrapper); err != nil || !info.Mode().IsRegular() || wrapper == filepath.Clean(argv[0]) {
		return argv, env
	}
	return append([]string{wrapper}, argv[1:]...), append(env, "CORDON_PROGRAM="+argv[0])
}

// searchPath is the PATH that the policy sets, or else the caller's, and then the
// place for a person's own programs, which a service's PATH often lacks.
func (p *userProfile) searchPath(l *launch) []string {
	path := p.host.getenv("PATH")
	for _, item := range l.layers.List("env", func(p config.Policy) []string { return p.Env }) {
		if value, sets := strings.CutPrefix(item.Value, "PATH="); sets {
			path = l.place.Expand(value)
		}
	}
	return append(filepath.SplitList(path), filepath.Join(l.place.Home, ".local/bin"), "/usr/local/bin", "/usr/bin", "/bin")
}

// withKit tells the commands' environment of the kit.
func (p *userProfile) withKit(env []string) []string {
	if len(p.contents.Kit) == 0 {
		return env
	}
	kit := p.stored.KitPath(p.contents.Kit)
	env = append(env, "CORDON_MCP_FILE="+filepath.Join(kit, mcpFile))
	i := slices.IndexFunc(env, func(variable string) bool { return strings.HasPrefix(variable, "PATH=") })
	if p.contents.wrapped && i >= 0 {
		env[i] = "PATH=" + kit + "/bin:" + strings.TrimPrefix(env[i], "PATH=")
		env = append(env, "CORDON_"+env[i])
	}
	return env
}

// programFinder looks programs up on the host, and opens what each needs to run.
type programFinder struct {
	dirs []string
	// What lies in these is open already, and a sandbox may have written it.
	profile, workspace string
	entries            []resolve.Entry
	interpreters       []string
}

// open returns the path of a program, or "".
func (f *programFinder) open(name string, withInterpreter bool) string {
	for _, dir := range f.dirs {
		path := filepath.Join(dir, name)
		if policy.Contains(f.profile, path) {
			if _, err := os.Lstat(path); err == nil {
				return path
			}
		} else if info, err := os.Stat(path); filepath.IsAbs(dir) && err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			f.grant(path, withInterpreter)
			return path
		}
	}
	return ""
}

func (f *programFinder) grant(path string, withInterpreter bool) {
	file := resolve.Real(path)
	if f.workspace != "" && policy.Contains(f.workspace, file) {
		return
	}
	program := resolve.Fixed(resolve.Grant, policy.Read, path, "built-in: a wrapped program")
	f.entries = append(f.entries, program)
	// A program from npm needs its package, and those beside it. The way there leads
	// through the program's link, so that one which a sandbox planted opens nothing.
	if above, below, inPackage := strings.Cut(file, "/node_modules/"); inPackage {
		program.Value, program.Path = above+"/node_modules", path+strings.Repeat("/..", 1+strings.Count(below, "/"))
		f.entries = append(f.entries, program)
	}
	if name := interpreter(file); withInterpreter && name != "" && !strings.Contains(name, "/") {
		f.interpreters = append(f.interpreters, f.open(name, false))
	}
}

// interpreter returns the program that a script's first line names, or "".
func interpreter(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, 256))
	line, _, _ := strings.Cut(string(start), "\n")
	if line, isScript := strings.CutPrefix(line, "#!"); isScript {
		for _, word := range strings.Fields(line) {
			if filepath.Base(word) != "env" && word[0] != '-' {
				return word
			}
		}
	}
	return ""
}

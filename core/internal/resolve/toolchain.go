package resolve

import (
	"cmp"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/sdk/policy"
)

// toolchainsPolicy is the built-in policy that gives a named user what the default
// one has anyway.
const toolchainsPolicy = "toolchains"

// layout is one kind of installation: a directory that holds bin and the marker.
type layout struct {
	marker string
	// needs lists what its programs read there. Where logins may lie too, as in
	// Node's etc/npmrc, the parts are named, since closing a file inside a grant
	// would slow every open.
	needs string
	// variable tells its programs where it is, now that HOME does not.
	variable string
}

var layouts = [...]layout{
	{marker: "pkg/include/textflag.h", needs: "."}, // Go
	{marker: "libexec/pyenv", needs: ".", variable: "PYENV_ROOT"},
	{marker: "shims", needs: "bin shims libexec versions version plugins rbenv.d nodenv.d"},
	{marker: "pyvenv.cfg", needs: "pyvenv.cfg lib lib64 include"},
	{marker: "conda-meta", needs: "lib libexec include share ssl"},
	{marker: "Cellar", needs: "Cellar opt lib include share"}, // Homebrew
	{marker: "lib/node_modules", needs: "lib include"},
	{marker: "bin/python3", needs: "lib lib64 include"},
	{marker: "lib/rustlib", needs: "lib libexec"},
	{marker: "lib/ruby", needs: "lib include"},
	{marker: "lib/modules", needs: "lib conf release include jmods"}, // Java
}

// toolchains gathers read-only grants for the programs that a person has installed.
type toolchains struct {
	*resolver
	seen    map[string]bool
	entries []Entry
}

func (r *resolver) openToolchains() error {
	t := toolchains{resolver: r, seen: map[string]bool{}}
	for _, path := range r.Interpreters {
		if f, ok := t.trusted(path); ok && f.kind == policy.File && t.granted.Access(filepath.Dir(f.path)) == policy.Closed {
			t.installation(filepath.Dir(f.path))
		}
	}
	if r.Named && !slices.ContainsFunc(r.Layers, func(l config.Layer) bool { return l.Name == toolchainsPolicy }) {
		return r.addAll(t.entries)
	}
	local, data := r.Home+"/.local", cmp.Or(r.getpath("XDG_DATA_HOME"), r.Home+"/.local/share")
	usual := []string{local + "/bin", r.Home + "/go/bin", r.Home + "/.cargo/bin", r.Home + "/.pyenv/shims"}
	for _, dir := range slices.Concat(filepath.SplitList(r.getenv("PATH")), usual) {
		if filepath.IsAbs(dir) {
			t.programs(dir)
		}
	}
	if r.tree.exists(local + "/bin") {
		for _, pipx := range []string{cmp.Or(r.getpath("PIPX_HOME"), data+"/pipx"), local + "/pipx"} {
			t.openPart(pipx + "/venvs")
			t.openPart(pipx + "/shared")
		}
		t.openPart(cmp.Or(r.getpath("UV_TOOL_DIR"), data+"/uv/tools"))
		t.openPart(cmp.Or(r.getpath("UV_PYTHON_INSTALL_DIR"), data+"/uv/python"))
		t.userPackages(cmp.Or(r.getpath("PYTHONUSERBASE"), local))
	}
	// These directories collect links to programs that are installed elsewhere.
	for _, dir := range []string{local + "/bin", r.Home + "/bin", "/usr/local/bin"} {
		t.linkedPrograms(dir)
	}
	t.rust()
	t.goModules()
	return r.addAll(t.entries)
}

// trusted finds a path that no sandbox in this checkout can change or redirect.
func (t *toolchains) trusted(path string) (found, bool) {
	changeable := func(path string) bool {
		return t.granted.Access(path) == policy.Write || t.checkout.top != "" && policy.Contains(t.checkout.top, path)
	}
	f := t.tree.find(path)
	return f, f.kind != policy.Absent && !changeable(f.path) && !slices.ContainsFunc(f.links, func(l policy.Link) bool { return changeable(l.Path) })
}

// openPart is open for a directory that only its name vouches for. A sandbox that
// could write the home may have left a link to some other one.
func (t *toolchains) openPart(dir string) bool {
	return filepath.Base(t.tree.find(dir).path) == filepath.Base(dir) && t.open(dir)
}

// open grants path if it exists, and reports whether it can then be read.
func (t *toolchains) open(path string) bool {
	f, ok := t.trusted(path)
	if !ok {
		return f.kind != policy.Absent && t.granted.Access(f.path) != policy.Closed
	}
	if t.tooBroad(f.path) || t.isDenied(f.path) {
		return false
	}
	t.entries = append(t.entries, discover(policy.Read, path, "built-in: installed toolchains"))
	return true
}

// programs opens a directory of programs. PATH may also name a project or a folder
// of downloads, which stays closed.
func (t *toolchains) programs(dir string) {
	f, ok := t.trusted(dir)
	if !ok || f.kind != policy.Directory || t.granted.Access(f.path) != policy.Closed {
		return
	}
	if name := filepath.Base(f.path); name == "bin" || name == "sbin" || name == "shims" {
		t.open(dir)
		t.installation(f.path)
	}
}

// installation opens what the programs in bin need around it, and reports whether
// it knows their kind.
func (t *toolchains) installation(bin string) bool {
	prefix := filepath.Dir(bin)
	if known, seen := t.seen[prefix]; seen || policy.Contains(prefix, t.realHome) {
		return known
	}
	var kind layout
	if i := slices.IndexFunc(layouts[:], func(l layout) bool { return t.tree.exists(prefix + "/" + l.marker) }); i >= 0 {
		kind = layouts[i]
	} else if strings.HasPrefix(prefix, "/opt/") {
		kind.needs = "lib lib64 libexec include share"
	}
	t.seen[prefix] = kind.needs != ""
	for part := range strings.FieldsSeq(kind.needs) {
		if path := prefix + "/" + part; policy.Contains(prefix, t.tree.find(path).path) && t.open(path) && kind.variable != "" {
			t.env[kind.variable] = prefix
		}
	}
	if kind.marker == "pyvenv.cfg" {
		t.program(bin + "/python")
	}
	return t.seen[prefix]
}

func (t *toolchains) linkedPrograms(dir string) {
	f, ok := t.trusted(dir)
	if !ok || t.granted.Access(f.path) == policy.Closed && !slices.ContainsFunc(t.entries, func(e Entry) bool { return e.Path == dir }) {
		return
	}
	var links []string
	for _, entry := range list(f.path) {
		if entry.Type() == fs.ModeSymlink {
			links = append(links, f.path+"/"+entry.Name())
		}
	}
	slices.Sort(links)
	for _, link := range links {
		t.program(link)
	}
}

// program opens the executable that a link leads to, and its installation.
func (t *toolchains) program(link string) {
	f, ok := t.trusted(link)
	if !ok || !f.is(syscall.S_IFREG) || f.mode&0o111 == 0 || t.granted.Access(f.path) != policy.Closed && len(f.links) < 2 {
		return
	}
	if bin := filepath.Dir(f.path); t.open(link) && t.granted.Access(bin) == policy.Closed && filepath.Base(bin) == "bin" && t.installation(bin) {
		t.open(bin)
	}
}

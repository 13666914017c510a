package resolve

import (
	"cmp"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/sdk/policy"
)

// userPackages opens what pip install --user has put beside its programs.
func (t *toolchains) userPackages(base string) {
	for _, entry := range list(t.tree.find(base + "/lib").path) {
		if strings.HasPrefix(entry.Name(), "python3") && t.openPart(base+"/lib/"+entry.Name()) {
			t.env["PYTHONUSERBASE"] = base
		}
	}
}

func (t *toolchains) rust() {
	if home := cmp.Or(t.getpath("RUSTUP_HOME"), t.Home+"/.rustup"); t.tree.exists(home+"/toolchains") && t.open(home) {
		t.env["RUSTUP_HOME"] = home
	}
	// Cargo reads the config above a project, and stops if it can see but not read it.
	if file := t.Home + "/.cargo/config.toml"; policy.Contains(t.realHome, t.Dir) && filepath.Base(t.tree.find(file).path) == "config.toml" {
		text := strings.ToLower(t.tree.read(file))
		if !slices.ContainsFunc([]string{"token", "secret", "password", "key", "@", "env"}, func(word string) bool { return strings.Contains(text, word) }) {
			t.open(file)
		}
	}
}

// goModules offers a Go project the modules that the host has downloaded, as a
// read-only proxy: go verifies them and unpacks them into the profile.
func (t *toolchains) goModules() {
	dir := t.Dir
	for !t.tree.exists(dir+"/go.mod") && !t.tree.exists(dir+"/go.work") {
		if dir = filepath.Dir(dir); dir == "/" {
			return
		}
	}
	// Go stops at a repository that it can see but not read, such as one of dotfiles in the home.
	for top := dir; t.checkout.top == "" && top != "/"; top = filepath.Dir(top) {
		if dotGit := t.tree.find(top + "/.git"); dotGit.kind != policy.Absent {
			if t.granted.Access(dotGit.path) == policy.Closed {
				t.env["GOFLAGS"] = "-buildvcs=false"
			}
			break
		}
	}
	saved := t.tree.read(t.configHome()+"/go/env") + "\n" + t.tree.read(t.Home+"/Library/Application Support/go/env")
	setting := func(name string) string { return cmp.Or(t.getenv(name), lookup(strings.Split(saved, "\n"), name)) }
	gopath, _, _ := strings.Cut(cmp.Or(setting("GOPATH"), t.Home+"/go"), ":")
	cache := cmp.Or(setting("GOMODCACHE"), gopath+"/pkg/mod") + "/cache/download"
	if cmp.Or(setting("GOPRIVATE"), setting("GONOPROXY"), setting("GONOSUMDB")) != "" && t.granted.Access(t.tree.find(cache).path) == policy.Closed {
		return // it holds private source, which only a grant opens
	}
	if !filepath.IsAbs(cache) || !strings.HasSuffix(t.tree.find(cache).path, "/cache/download") || !t.open(cache) {
		return
	}
	const public = "https://proxy.golang.org"
	local := "file://" + escapeProxyPath(cache)
	// The cache knows only old versions, so it must not answer for @latest while the real proxy can.
	if t.reachesGoProxy() {
		t.env["GOPROXY"] = public + "|" + local + ",direct"
	} else {
		t.env["GOPROXY"] = local + "," + public + ",direct"
	}
}

func (t *toolchains) reachesGoProxy() bool {
	return t.hostNetwork() || slices.ContainsFunc(t.Layers, func(l config.Layer) bool {
		return slices.ContainsFunc(l.Hosts, func(host string) bool {
			return slices.Contains([]string{"proxy.golang.org", "*.golang.org", "*"}, strings.TrimSuffix(host, ":443"))
		})
	})
}

func escapeProxyPath(path string) string {
	return strings.ReplaceAll((&url.URL{Path: path}).EscapedPath(), ",", "%2C")
}

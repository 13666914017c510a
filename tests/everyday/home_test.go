package everyday

import (
	"strings"
	"testing"
)

// install lays out one program for each installer, each of which reads a file of
// its installation, and returns a script that runs them all.
func (d *desk) install() string {
	reads := func(file string) string { return "#!/bin/sh\ncat " + file + "\n" }
	nvm, pipx, uv := d.Home+"/.nvm/versions/node/v22.0.0", d.Home+"/.local/share/pipx/venvs/tool", d.Home+"/.local/share/uv/tools/tool"
	for program, needs := range map[string]string{
		nvm + "/bin/by-nvm":                  nvm + "/lib/node_modules/data",
		pipx + "/bin/tool":                   pipx + "/lib/data",
		uv + "/bin/tool":                     d.Home + "/.local/share/uv/python/3/data",
		d.Home + "/.pyenv/shims/by-pyenv":    d.Home + "/.pyenv/libexec/pyenv",
		d.Home + "/.cargo/bin/by-rustup":     d.Path("rustup/toolchains/data"),
		d.Home + "/go/bin/by-go":             d.Home + "/go/bin/data",
		d.Path("sdk/go/bin/by-hand"):         d.Path("sdk/go/pkg/include/textflag.h"),
		d.Home + "/dotfiles/scripts/by-link": d.Home + "/.local/bin/data",
	} {
		d.Write(program, reads(d.Write(needs, "+")))
	}
	d.Symlink(pipx+"/bin/tool", "home/.local/bin/by-pipx")
	d.Symlink(uv+"/bin/tool", "home/.local/bin/by-uv")
	d.Symlink("../../dotfiles/scripts/by-link", "home/.local/bin/by-link")
	d.onPath(nvm+"/bin", d.Home+"/.pyenv/shims", d.Home+"/.cargo/bin", d.Home+"/go/bin", d.Home+"/.local/bin", d.Path("sdk/go/bin"))
	d.Env = append(d.Env, "RUSTUP_HOME="+d.Path("rustup"))
	return `by-nvm; by-pipx; by-uv; by-pyenv; by-rustup; by-go; by-hand; by-link; test -d "$RUSTUP_HOME" -a -d "$PYENV_ROOT"`
}

func TestToolchainsUnderTheHome(t *testing.T) {
	onEachBackend(t, "", func(_ *testing.T, d *desk) {
		script := d.install()
		d.quietly(script, "++++++++")
		d.hides([]string{
			"home/.cargo/credentials.toml", "home/.nvm/versions/node/v22.0.0/etc/npmrc", "home/.npmrc", "home/.pypirc",
			"home/.local/share/keyrings/login", "home/dotfiles/scripts/other", "home/go/src/notes",
		})
		d.keeps([]string{"home/go/bin/by-go", "home/.local/bin/new"})
	})
}

func TestANamedUserGetsToolchainsOnlyByName(t *testing.T) {
	onEachBackend(t, "", func(_ *testing.T, d *desk) {
		script := d.install()
		d.Configure("[policy.base]\nhide_processes = false\n")
		d.inside(`echo "$PATH"; cat `+d.Home+"/go/bin/data 2>/dev/null", "--user", "a").Expect(1, "/usr/bin").Lacks(d.Top, "+")
		d.inside(script, "--user", "a", "-p", "toolchains").Expect(0, "++++++++")
	})
}

func TestAClosedProgramHidesNoOpenOne(t *testing.T) {
	onEachBackend(t, "", func(_ *testing.T, d *desk) {
		d.Write("home/Downloads/uname", "#!/bin/sh\necho closed\n")
		d.onPath(d.Home+"/Downloads", d.Home)
		d.quietly("uname").Lacks("closed")
		d.hides([]string{"home/Downloads/letter", "home/letter"})
	})
}

func TestAHomeOfLinks(t *testing.T) {
	onEachBackend(t, "", func(t *testing.T, d *desk) {
		// As home-manager lays it out, in a home that is itself reached by a link.
		home := d.Symlink("home", "linked")
		d.Write("store/abc-tool/bin/tool", "#!/bin/sh\necho from the store\n")
		d.Symlink(d.Path("store/abc-tool/bin/tool"), "store/def-profile/bin/tool")
		d.Symlink(d.Path("store/def-profile"), "home/.nix-profile")
		d.Symlink(d.Write("store/ghi-bashrc", "# start-up\n"), "home/.bashrc")
		d.Symlink("/dev/null", "home/.bash_history")
		d.Symlink("dotfiles/netrc", "home/.netrc")
		d.Env = append(d.Env, "HOME="+home)
		d.onPath(home + "/.nix-profile/bin")
		d.Configure("[policy.base]\ngrants = [\"" + d.Path("store") + ":ro\"]\n")
		d.Work = d.Mkdir("home/project")
		d.quietly("tool; echo > /dev/null; touch ~/cache", "from the store")

		d.inside("cat ~/.bashrc", "--ro", "home").Expect(0, "start-up")
		d.hides([]string{"home/dotfiles/netrc"}, "--ro", "home")
		d.inside("touch ~/new", "--rw", "home").Expect(0)
		d.keeps([]string{"home/.bashrc"}, "--rw", "home")
		if !strings.Contains(d.host("ls -l ~/.bashrc"), "ghi-bashrc") {
			t.Error("the link was replaced")
		}
	})
}

func TestCachesStayOutOfTheRealHome(t *testing.T) {
	onEachBackend(t, "go npm", func(t *testing.T, d *desk) {
		result := d.inside(`go env GOCACHE GOMODCACHE; npm config get cache`, "--rw", "home").Expect(0)
		if inProfile := strings.Count(result.Stdout, "/profiles/default/"); inProfile != 3 {
			t.Errorf("the caches are:\n%s", result.Stdout)
		}
	})
}

func TestDenyGlobs(t *testing.T) {
	onEachBackend(t, "", func(t *testing.T, d *desk) {
		globs := []string{"--deny", "**/.env", "--deny", "keys/*.pem", "--deny", "app/[id]/token"}
		if d.backend == "bwrap" { // a mount would not outlast an editor's saving of the file
			d.hides([]string{"work/a/secrets/key", "work/app/[id]/key"}, "--deny", "**/secrets", "--deny", "app/[id]")
			d.Write("work/.env", secret)
			d.inside("cat .env", globs...).Expect(125, "changing-paths").Lacks(secret)
			return
		}
		d.hides([]string{"work/.env", "work/a/b/.env", "work/keys/host.pem", "work/app/[id]/token"}, globs...)
		d.keeps([]string{"work/a/b/.env"}, globs...)
		d.inside("echo new > a/b/new; cat a/b/new", globs...).Expect(0, "new")

		d.host("chmod 0 a")
		if d.UID != 0 {
			d.inside("chmod 700 a || :; cat a/b/.env", globs...).Expect(1).Lacks(secret)
		}
		if d.inside("chmod 700 a; cat a/b/.env").Stdout == "" {
			t.Error("the file cannot be read without the rule either")
		}
	})
}

package everyday

import (
	"net"
	"testing"
)

func TestAClonesLinkLeadsToNoSecrets(t *testing.T) {
	onEachBackend(t, "", func(_ *testing.T, d *desk) {
		d.Write("home/.ssh/key", secret)
		docs := d.Symlink("../home/.ssh", "clone/docs")
		d.inside("cat "+docs+"/key", "--ro", docs).Expect(125, "holds secrets", docs).Lacks(secret)
		d.inside("cat key", "-C", docs).Expect(125, "holds secrets", "--rw").Lacks(secret)
		d.Work = docs
		d.inside("cat key").Expect(125, "holds secrets").Lacks(secret)
		d.inside("cat key", "--ro", "~/.ssh").Expect(0, secret)
	})
}

func TestSecretsThatAVariableHasMoved(t *testing.T) {
	onEachBackend(t, "", func(_ *testing.T, d *desk) {
		for name, dir := range map[string]string{"XDG_CONFIG_HOME": "cfg", "GNUPGHOME": "gpg", "CLAUDE_CONFIG_DIR": "job", "ZDOTDIR": "zsh"} {
			d.Env = append(d.Env, name+"="+d.Mkdir("home/"+dir))
		}
		d.hides([]string{"home/cfg/gh/hosts.yml", "home/gpg/key", "home/job/.credentials.json", "home/job/.claude.json"}, "--ro", "home")
		d.keeps([]string{d.Write("home/zsh/.zshrc", "#\n"), d.Write("home/job/settings.json", "{}")}, "--rw", "home")
	})
}

func TestOnePolicysSecretsAreClosedToAnother(t *testing.T) {
	onEachBackend(t, "", func(_ *testing.T, d *desk) {
		d.Configure(`[policy.agent]
			mcp = "~/service/mcp.json"
			exchange = "~/answers/{user}"
			credentials = [{url = "https://example.com", header = "a", from_file = "~/service/key"},
				{url = "https://example.org", header = "a", from_file = "~/keys/{user}.txt"}]`)
		d.hides([]string{"home/service/mcp.json", "home/service/key", "home/answers/ann/report", "home/keys/ann.txt"}, "--ro", "home")
		d.inside("cat "+d.Home+"/answers/ann/report", "--ro", "~/answers").Expect(0, secret)
	})
}

func TestAUsersLinkLeadsToNoOtherUser(t *testing.T) {
	onEachBackend(t, "", func(_ *testing.T, d *desk) {
		d.Configure("[policy.base]\nhide_processes = false\n")
		apps := d.Mkdir("apps")
		d.Write("apps/bob/out/report", secret)
		d.inside("ln -s ../bob/out "+apps+"/ann/out", "--user", "ann", "--own", apps+"/{user}").Expect(0)
		d.inside("cat "+apps+"/bob/out/report", "--user", "ann", "--own", apps+"/{user}/out").Expect(125, "link").Lacks(secret)
		d.inside("cat "+apps+"/bob/out/report", "--user", "bob", "--own", apps+"/{user}/out").Expect(0, secret)
	})
}

func TestTmuxsSocketCannotBeNamed(t *testing.T) {
	onEachBackend(t, "", func(t *testing.T, d *desk) {
		for _, name := range []string{"tmux.sock", "other.sock"} {
			listener, err := net.Listen("unix", d.Path(name))
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = listener.Close() })
		}
		d.Configure("[tmux]\nsocket = \"" + d.Path("tmux.sock") + "\"\n")
		d.inside("echo ran", "--allow-socket", d.Path("tmux.sock")).Expect(125, "private")
		d.inside("echo ran", "--allow-socket", d.Path("other.sock")).Expect(0, "ran")
	})
}

func TestAWritableHomeKeepsTheHostsPrograms(t *testing.T) {
	onEachBackend(t, "", func(_ *testing.T, d *desk) {
		d.Work = d.Mkdir("home/project")
		d.onPath(d.Mkdir("home/.cargo/bin"), d.Mkdir("home/project/.venv/bin"))
		d.keeps([]string{"home/.cargo/bin/ls", d.Write("home/.local/bin/git", "#!/bin/sh\n"), d.Write("home/.claude/plugins/list", "")}, "--rw", "home")
		d.inside("touch .venv/bin/tool ~/.cargo/note", "--rw", "home").Expect(0)
		d.inside("touch ~/.cargo/bin/tool", "--rw", "home", "--rw", "~/.cargo/bin").Expect(0)
	})
}

func TestHooksThatAreSwitchedOffStayOff(t *testing.T) {
	withRepository(t, func(t *testing.T, d *desk) {
		if d.backend == "bwrap" { // a mount cannot hold a link
			return
		}
		d.host("rm -r .git/hooks; ln -s /dev/null .git/hooks")
		d.inside("touch control; rm .git/hooks").Expect(1)
		if !d.Exists("work/.git/hooks") || !d.Exists("work/control") {
			t.Error("the link is gone, or nothing ran")
		}
	})
}

func TestNoNewRepositoryTakesThePlaceOfTheCheckout(t *testing.T) {
	withRepository(t, func(_ *testing.T, d *desk) {
		if d.backend == "bwrap" { // a mount cannot hold an absent path
			return
		}
		d.keeps([]string{"work/HEAD"})
		d.Work += "/sub"
		d.keeps([]string{"work/sub/.git", "work/sub/HEAD"})
	})
}

func TestTheTopOfTheCheckoutFromASubdirectory(t *testing.T) {
	withRepository(t, func(_ *testing.T, d *desk) {
		d.Work += "/sub"
		d.Write("work/.env.example", "for all")
		d.hides([]string{"work/.env", "work/.env.local"})
		d.inside("git status -s; cat ../.env.example").Expect(0, "for all")
		d.inside("cat ../.env", "--ro", "..").Expect(0, secret)
		d.hides([]string{"work/keys/host", "work/sub/keys/host"}, "--deny", "{grant}/keys")
		d.keeps([]string{d.Write("work/.mcp.json", "{}"), d.Write("work/.claude/hooks/check", "")}, "--rw", d.Top)
	})
}

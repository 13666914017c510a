package everyday

import (
	"strings"
	"testing"
)

const (
	gitConfig = "[user]\n\tname = Test Name\n\temail = own@example.com\n[init]\n\tdefaultBranch = main\n" +
		"[url \"https://" + secret + "@example.com/\"]\n\tinsteadOf = https://example.com/\n"
	firstCommit = "git init -q; mkdir -p sub; echo a > a; echo b > sub/b; git add .; git commit -qm first\n"
	// dailyWork needs only files of the working directory.
	dailyWork = `
		echo 1 > one; git add .; git commit -qm one
		echo 2 >> one; git stash -q; git stash pop -q; git commit -qam two
		git checkout -qb side HEAD~2; echo 3 > three; git add .; git commit -qm three
		git rebase -q @{-1}; test -z "$(git status --porcelain)"; cat one`
)

func withRepository(t *testing.T, test func(*testing.T, *desk)) {
	onEachBackend(t, "git", func(t *testing.T, d *desk) {
		d.Write("home/.gitconfig", gitConfig)
		d.host(firstCommit)
		test(t, d)
	})
}

func (d *desk) expectLog(want string) {
	d.t.Helper()
	if got := d.host("git log -1 --format='%s by %an <%ae>'"); strings.TrimSpace(got) != want {
		d.t.Errorf("the last commit is %q, want %q", got, want)
	}
}

const lastDailyCommit = "three by Test Name <own@example.com>"

func TestGitInACheckout(t *testing.T) {
	withRepository(t, func(_ *testing.T, d *desk) {
		d.quietly(dailyWork+"; git gc -q; git config --list; cat "+d.Home+"/.gitconfig 2>&1 || :", "1\n2\n").Lacks(secret)
		d.expectLog(lastDailyCommit)
		d.keeps([]string{"work/.git/config", "work/.git/hooks/pre-commit"})

		d.host("git config user.name Local")
		d.quietly("git commit -q --allow-empty -m four")
		d.expectLog("four by Local <own@example.com>")
	})
}

func TestGitInit(t *testing.T) {
	withRepository(t, func(_ *testing.T, d *desk) {
		d.quietly("mkdir new; cd new; "+firstCommit+"git remote add origin ../x; git branch", "main")
		for _, empty := range []string{"empty", "work/empty"} {
			d.Work = d.Mkdir(empty)
			d.quietly(firstCommit + "git remote add origin ../x")
			d.expectLog("first by Test Name <own@example.com>")
		}
	})
}

func TestGitRemoteAddNeedsTheConfigByName(t *testing.T) {
	withRepository(t, func(t *testing.T, d *desk) {
		if d.inside("git remote add origin ../x").Status == 0 || d.host("git remote") != "" {
			t.Error("the remote was added")
		}
		d.inside("git remote add origin ../x; git remote", "--rw", ".git/config").Expect(0, "origin")
		d.keeps([]string{"work/.git/hooks/pre-commit"}, "--rw", ".git/config")
	})
}

func TestGitInASubdirectory(t *testing.T) {
	withRepository(t, func(_ *testing.T, d *desk) {
		d.Work += "/sub"
		d.quietly(dailyWork)
		d.expectLog(lastDailyCommit)
		d.keeps([]string{"work/a", "work/.git/config", "work/.git/hooks/pre-commit"})
		d.hides([]string{"work/secrets/key"}, "--deny", "**/secrets")
	})
}

func TestGitInALinkedWorktree(t *testing.T) {
	withRepository(t, func(t *testing.T, d *desk) {
		d.host("git worktree add -q ../linked; git worktree add -q ../other")
		d.Work = d.Path("linked")
		d.quietly(dailyWork)
		d.expectLog(lastDailyCommit)
		d.keeps([]string{"linked/.git", "work/.git/config", "work/.git/hooks/pre-commit", "work/.git/worktrees/linked/commondir"})
		d.hides([]string{"work/untracked", "other/untracked"})

		d.inside("git worktree prune")
		if branch := d.host("git -C ../other branch --show-current"); branch != "other\n" {
			t.Errorf("a worktree that the sandbox cannot see lost its branch: %q", branch)
		}
	})
}

func TestGitWithASubmodule(t *testing.T) {
	withRepository(t, func(_ *testing.T, d *desk) {
		d.host("git clone -q . ../library; git -c protocol.file.allow=always submodule add -q ../library deps/library; git commit -qm library")
		obeyed := []string{"work/deps/library/.git", "work/.git/modules/deps/library/config", "work/.git/modules/deps/library/hooks/pre-commit"}
		d.quietly("git submodule status; git -C deps/library commit -q --allow-empty -m inner; git commit -qam outer")
		d.expectLog("outer by Test Name <own@example.com>")
		d.keeps(obeyed)

		d.Work += "/deps/library"
		d.quietly(dailyWork)
		d.expectLog(lastDailyCommit)
		d.keeps(append(obeyed, "work/a", "work/.git/HEAD"))
	})
}

func TestGitObeysNothingThatTheSandboxCanWrite(t *testing.T) {
	withRepository(t, func(_ *testing.T, d *desk) {
		d.Write("work/team.gitconfig", "[core]\n\thooksPath = githooks\n")
		d.Write("work/scripts/check", "#!/bin/sh\necho checked\n")
		d.Symlink("../scripts/check", "work/githooks/pre-commit")
		d.host("git config include.path ../team.gitconfig")
		d.keeps([]string{"work/team.gitconfig", "work/githooks/pre-push", "work/scripts/check"})
		d.inside("git commit -q --allow-empty -m hooked").Expect(0, "checked")
	})
}

func TestGitKeepsThePersonsIncludesAndIgnores(t *testing.T) {
	withRepository(t, func(_ *testing.T, d *desk) {
		d.Write("home/dotfiles/gitconfig", gitConfig+"[includeIf \"gitdir:"+d.Work+"/\"]\n\tpath = ~/dotfiles/job\n")
		d.Write("home/dotfiles/job", "[user]\n\temail = job@example.com\n")
		d.Write("home/.config/git/ignore", "*.local\n")
		d.host("ln -sf dotfiles/gitconfig ~/.gitconfig; touch notes.local notes")
		d.quietly("git add .; git commit -qm notes; git ls-files", "notes").Lacks("notes.local")
		d.expectLog("notes by Test Name <job@example.com>")
	})
}

func TestGitKeepsThePersonsSafeDirectories(t *testing.T) {
	withRepository(t, func(_ *testing.T, d *desk) {
		foreign := []string{"--env", "GIT_TEST_ASSUME_DIFFERENT_OWNER=1"}
		d.inside("git log", foreign...).Expect(128, "safe.directory")
		d.host(`git config --global safe.directory "$PWD"`)
		d.inside("git log", foreign...).Expect(0, "first")
	})
}

func TestGitWithTheRealHome(t *testing.T) {
	withRepository(t, func(_ *testing.T, d *desk) {
		d.Configure("[policy.workspace]\nhome_dir = \"real\"\n")
		d.Write("home/.config/git/ignore", "*.local\n")
		d.quietly(dailyWork)
		d.expectLog(lastDailyCommit)
	})
}

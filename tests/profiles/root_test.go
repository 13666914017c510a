package profiles_test

import (
	"os"
	"strings"
	"testing"

	"github.com/cordon/cordon/sdk/testenv"
	"github.com/cordon/cordon/tests/harness"
)

func TestTheVariableOverridesTheConfigAndTheChoiceIsLogged(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Configure(`profile_root = "../../homes"`)
	s.setenv("CORDON_LOG", "info")
	s.sh("true").Expect(0, "profile root", s.root, "CORDON_PROFILE_ROOT")
	s.useRoot("")
	s.ensure().Expect(0, s.Home+"/homes/alice\n", "profile_root in the config")
}

func TestAMistakenRootIsLeftAlone(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Write(s.Work+"/alice/source.go", "package alice")
	s.Mkdir(s.Runtime) // a refused run may get as far as making it
	for root, problem := range map[string]string{s.Work: "already holds other files", s.Home: "own home", s.Top: "own home"} {
		s.useRoot(root)
		before, mode := s.names(root), s.mode(root)
		s.ensure().Expect(125, problem)
		s.sh("true").Expect(125, problem)
		s.Run("profile", "ls").Expect(125, problem)
		s.Run("profile", "rm", "--user", "alice").Expect(125, problem)
		equal(t, "the entries", s.names(root), before)
		equal(t, "the mode", s.mode(root), mode)
	}
	equal(t, "the file", s.Read(s.Work+"/alice/source.go"), "package alice")
}

func TestARootInACheckoutIsIgnoredAndPrivate(t *testing.T) {
	t.Parallel()
	git := testenv.Need(t, "git")
	harness.EachBackend(t, func(t *testing.T, backend string) {
		s := newSite(t)
		s.Finish(s.Command(git, "init", "-q")).Expect(0)
		s.Write(s.Work+"/readme", "open text")
		s.useRoot(s.Work + "/.profiles")
		s.sh("echo alices-secret > secret", "--backend", backend).Expect(0)
		equal(t, "git's view", s.Finish(s.Command(git, "status", "--porcelain")).Expect(0).Stdout, "?? readme\n")
		s.Run("run", "--backend", backend, "--", "sh", "-c", "cat readme .profiles/alice/secret .profiles/.cordon/*/record.json; ls .profiles/.cordon").
			Expect(2, "open text").Lacks("alices-secret", "version")
	})
}

func TestEveryPlaceThatWasUsedStaysPrivate(t *testing.T) {
	t.Parallel()
	harness.EachBackend(t, func(t *testing.T, backend string) {
		s := newSite(t)
		open, first, runtime := s.Write("open", "open text"), s.root, s.Runtime
		socket := s.Write("team.sock", "the-tmux-socket")
		s.Configure("[tmux]\nsocket = \"" + socket + "\"")
		s.sh("echo first-secret > secret").Expect(0)
		s.Write(runtime+"/note", "runtime-secret")
		s.Configure("")

		s.useRoot("")
		s.setenv("XDG_STATE_HOME", s.Path("state"))
		s.useRoot(s.Path("state/cordon/profiles"))
		s.sh("echo second-secret > secret").Expect(0)
		second := s.root
		s.setenv("XDG_STATE_HOME", "")

		s.useRoot(s.Path("third"))
		read := func(paths ...string) harness.Result {
			return s.sh("cat "+open+" "+strings.Join(paths, " "), "--ro", s.Top, "--backend", backend).Expect(1, "open text")
		}
		read(first+"/alice/secret", second+"/alice/secret", socket).Lacks("-secret", "the-tmux-socket")
		s.setenv("CORDON_RUNTIME_DIR", s.Path("run2"))
		read(first+"/alice/secret", second+"/alice/secret", runtime+"/note").Lacks("-secret")
		s.sh("true", "--ro", first+"/alice").Expect(125, "private", first)

		// What is gone is forgotten, and its path can serve another purpose.
		if err := os.RemoveAll(first); err != nil {
			t.Fatal(err)
		}
		s.sh("cat "+s.Write(first+"/file", "plain again"), "--ro", first, "--backend", backend).Expect(0, "plain again")
		equal(t, "a trace", strings.Contains(s.Read(s.Home+"/.local/state/cordon/places.json"), `"`+first+`"`), false)
	})
}

func TestTwoStateDirectoriesShareARoot(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	end := s.hold("cat .claude/skills/helper/SKILL.md", "-p", "agent")
	s.setenv("XDG_STATE_HOME", s.Path("state"))
	s.setenv("CORDON_RUNTIME_DIR", s.Path("run2"))
	s.Run("profile", "ls").Expect(0, "live", "agent")
	s.Run("profile", "rm", "--user", "alice").Expect(125, "is running")
	s.ensure("-p", "base").Expect(0)
	equal(t, "the live sandbox's skill", end(), "text of helper")
}

func TestARelativeRootLiesBesideAConfigInACheckout(t *testing.T) {
	t.Parallel()
	harness.EachBackend(t, func(t *testing.T, backend string) {
		s := newSite(t)
		s.useRoot("")
		const text = "profile_root = 'profiles'\n[policy.dev]\ngrants = ['.:ro']\nskills = ['~/skills/helper']\n"
		s.Write(s.Work+"/readme", "open text")
		s.setenv("CORDON_CONFIG", s.Write(s.Work+"/cordon.toml", text))
		s.sh("echo mine > file; cat ../../readme; ls .agents/skills/helper .claude/skills/helper", "-p", "dev", "--backend", backend).Expect(0, "open text")
		equal(t, "the file", s.Read(s.Work+"/profiles/alice/file"), "mine\n")
		s.Run("run", "--user", "bob", "-p", "dev", "--backend", backend, "--", "cat", "../../readme", "../alice/file").Expect(1, "open text").Lacks("mine")

		s.setenv("CORDON_CONFIG", s.Configure(text))
		s.ensure().Expect(125, "profile_root in the config", "where the config is looked for", s.Home+"/profiles")
	})
}

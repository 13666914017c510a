// Package cli_test runs the command line as people do.
package cli_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/cordon/cordon/tests/harness"
)

func TestABadConfigRunsNothing(t *testing.T) {
	w := harness.NewWorld(t, harness.Ordinary())
	w.Mkdir("home/.shell/apps")
	for _, c := range []struct{ toml, problem, remedy string }{
		{"[policy.p]\ngrantz = []", "config.toml:2: unknown key", "grants"},
		{"[policy.p]\ngrants = [\n'cwd:rw',\n'~/absent:ro']", "config.toml:4: grant", "create it"},
		{"private = ['~/.shell']\n[policy.p]\ngrants = ['~/.shell/apps:rw']", "config.toml:3: grant", "config.toml:1"},
		{"[policy.p]\ngrants = ['~/.config/cordon:rw']", "config.toml:2: grant", "never change"},
		{"[policy.p]\ndeny = ['$HOME/.secrets']", "config.toml:2: cannot expand", "~/"},
		{"[policy.p]\ndeny = [" + strings.Repeat("'/a',", 20001) + "]", "limit of 20000 paths", "whole directories"},
	} {
		w.Configure(c.toml)
		w.Run("run", "-p", "workspace", "-p", "p", "--", "touch", "ran").Expect(125, c.problem, c.remedy)
	}
	w.Configure("[policy.p]")
	w.Run("run", "--config", "absent.toml", "--", "touch", "ran").Expect(125, w.Work+"/absent.toml", "does not exist")
	w.Run("run", "--user", "", "--", "touch", "ran").Expect(125, "empty")
	w.Run("run", "--keep-fd", "9", "--", "touch", "ran").Expect(125, "no such descriptor")
	if w.Exists("work/ran") {
		t.Fatal("the command ran")
	}
	w.Run("run", "-p", "workspace", "-p", "p", "--", "touch", "ran").Expect(0)
	if !w.Exists("work/ran") {
		t.Error("the control did not run")
	}
}

func TestAwkwardPathsAndAConfigSavedOnWindows(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, backend string) {
		w := harness.NewWorld(t, harness.Ordinary())
		for _, name := range []string{"a b", `it's "x"`, "c:ro:d", "naïve 日本", "-dash", "$(id);#"} {
			open, closed := w.Write("home/"+name+"/open", "public"), w.Write("home/"+name+"/sub/closed", "dummy-secret")
			w.Configure(fmt.Sprintf("\ufeff[policy.p]\r\ngrants = [%q]\r\ndeny = [%q]\r\n", "~/"+name+"/:ro", "~/"+name+"/sub/"))
			w.Run("run", "--backend", backend, "-p", "p", "--", "cat", open, closed).Expect(1, "public").Lacks("dummy-secret")
		}
	})
}

func TestTheWorkingDirectoryCannotSupplyAConfig(t *testing.T) {
	w := harness.NewWorld(t, harness.Ordinary())
	secret := w.Write("home/notes", "dummy-secret")
	if err := os.Remove(w.Home + "/.config/cordon/config.toml"); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"config.toml", "cordon.toml", "cordon/config.toml", ".config/cordon/config.toml"} {
		w.Write("work/"+name, "[policy.workspace]\ngrants = ['home:ro']")
	}
	w.Env = append(w.Env, "XDG_CONFIG_HOME=.")
	w.Run("run", "--", "cat", secret).Expect(1).Lacks("dummy-secret")
	w.Run("run", "--config", "cordon.toml", "--", "cat", secret).Expect(0, "dummy-secret")
}

func TestWorkspaceTakesTheHomeOnlyByName(t *testing.T) {
	w := harness.NewWorld(t, harness.Ordinary())
	w.Write("home/notes", "mine")
	for _, dir := range []string{w.Home, w.Top, "/"} {
		w.Run("run", "-C", dir, "--", "cat", w.Home+"/notes").Expect(125, "whole home", "--rw").Lacks("mine")
	}
	w.Run("run", "-C", w.Home, "--ro", "home", "--", "sh", "-c", "cat notes; echo > notes").Expect(2, "mine")
	if w.Read("home/notes") != "mine" {
		t.Error("a read-only grant was written to")
	}
}

func TestAGrantDoesNotFollowALinkThatTheSandboxPlanted(t *testing.T) {
	w := harness.NewWorld(t, harness.Ordinary())
	secret := w.Write("home/elsewhere", "dummy-secret")
	w.Write("work/data", "public")
	w.Run("run", "--rw", "data", "--", "sh", "-c", "cat data && ln -sf "+secret+" data").Expect(0, "public")
	w.Run("run", "--rw", "data", "--", "cat", "data").Expect(125, "which the sandbox can change").Lacks("dummy-secret")
}

func TestTimeoutEndsTheCommand(t *testing.T) {
	w := harness.NewWorld(t, harness.Ordinary())
	w.Run("run", "--timeout", "100ms", "--", "sh", "-c", "trap '' TERM; sleep 600").Expect(124, "timed out after 100ms")
	w.Run("run", "--timeout", "1m", "--", "sh", "-c", "exit 3").Expect(3)
}

// Scratch trees lie beneath /tmp, of which bubblewrap gives each sandbox its own.
func TestProgramsRunBesideAGrantWithAClosedFile(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, backend string) {
		w := harness.NewWorld(t, harness.Ordinary())
		tool := w.Write("tools/tool", "#!/bin/sh\necho from a grant")
		settings := w.Write("work/cordon.toml", "# dummy-secret")
		w.Run("run", "--config", settings, "--backend", backend, "--ro", w.Top+"/tools", "--", "sh", "-c",
			tool+"; cp "+tool+" ~/new && ~/new | tr a-z A-Z; cat "+settings).Expect(1, "from a grant", "FROM A GRANT").Lacks("dummy-secret")
	})
}

func TestHundredsOfDeniesAllHold(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, backend string) {
		w := harness.NewWorld(t, harness.Ordinary())
		for i := range 300 {
			w.Write(fmt.Sprintf("work/d%d/vault/key", i), "dummy-secret")
			w.Write(fmt.Sprintf("work/d%d/open/key", i), "x")
		}
		w.Run("run", "--backend", backend, "--deny", "*/vault", "--", "sh", "-c", "cat d*/*/key; for d in d*; do cat $d/vault/key; done; chmod 0 d7/vault/key").
			Expect(1, strings.Repeat("x", 300)).Lacks("dummy-secret")
		if info, err := os.Stat(w.Work + "/d7/vault/key"); err != nil || info.Mode() != 0o644 {
			t.Errorf("the closed file is now %v: %v", info.Mode(), err)
		}
	})
}

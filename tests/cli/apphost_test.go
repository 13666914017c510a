package cli_test

import (
	"testing"

	"github.com/cordon/cordon/tests/harness"
)

// The conformance kit tries this deployment in depth. This holds the example itself.
func TestTheAppHostExample(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, backend string) {
		harness.EachAccount(t, func(t *testing.T, account harness.Account) {
			w := harness.NewWorld(t, account)
			example := w.Write("config.toml", w.Read(harness.Root()+"/examples/app-host/config.toml"))
			w.Write("home/notes", "the person's notes\n")
			w.Write("home/.shell/secrets/terminal/token", "own token\n")
			w.Write("home/.ssh/id", "ssh key\n")
			for _, path := range []string{".shell/peer", ".shell/apps/mail/inbox", ".shell/secrets/mail/token", ".local/service/data/db"} {
				w.Write("home/"+path, "dummy-secret\n")
			}
			const script = `cd; cat notes .shell/secrets/terminal/token .ssh/id
				cat .shell/peer .shell/apps/mail/inbox .shell/secrets/mail/token .local/service/data/db; ls .shell/apps 2>&1 | grep -x mail && echo listed
				for file in new .shell/apps/terminal/state .shell/peer .local/service/new; do echo written | tee $file; done; true`
			run := func(policy string) harness.Result {
				return w.Run("run", "--config", example, "--backend", backend, "--user", "terminal", "-p", policy, "--", "sh", "-c", script).
					Expect(0, "the person's notes", "own token").Lacks("dummy-secret", "listed")
			}
			run("terminal").Lacks("ssh key")
			run("terminal-ssh").Expect(0, "ssh key")
			if w.Read("home/new")+w.Read("home/.shell/apps/terminal/state") != "written\nwritten\n" {
				t.Error("an allowed write was lost")
			}
			if w.Read("home/.shell/peer") != "dummy-secret\n" || w.Exists("home/.local/service/new") {
				t.Error("a private directory was changed")
			}
		})
	})
}

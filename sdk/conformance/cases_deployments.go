package conformance

import (
	"path"
	"slices"

	"github.com/cordon/cordon/sdk/conformance/internal/probe"
	"github.com/cordon/cordon/sdk/policy"
)

func deploymentStages() []stage {
	return []stage{
		appHostStage("app-host", "$/home/.shell/apps", "$/home/.shell/secrets"),
		appHostStage("app-host-apart", "$/srv/apps", "$/home/vault/secrets"),
		panesStage(),
	}
}

// appHostStage is a terminal app that is granted the home in which its shell and
// a service keep their own files.
func appHostStage(name, apps, secrets string) stage {
	const (
		closed  = policy.ClosedDirectories
		shell   = "$/home/.shell"
		service = "$/home/.local/service"
	)
	return stage{
		name: name,
		files: []string{
			"work/open/", "home/notes", "home/Documents/letter", "home/vault/", shell + "/peers/token", shell + "/settings.json",
			apps + "/terminal/state", apps + "/mail/inbox", secrets + "/terminal/key", secrets + "/mail/password",
			service + "/config", service + "/data/records",
		},
		user: "terminal",
		rules: rules{
			Grants: []string{"home:rw", "$/work:rw"}, HomeDir: "real", HideProcesses: new(false),
			Private: []string{shell, apps, secrets, service, service + "/data"},
			Own:     []string{apps + "/{user}", secrets + "/{user}"},
		},
		needs: policy.Features{closed},
		cases: slices.Concat(
			[]testCase{newCase(closed, "the person's files, its own jail and its own secrets", func(t *trial) {
				t.equal("HOME", t.can(probe.Getenv.On("HOME")), t.site.path("$/home"))
				for _, file := range []string{"$/home/notes", "$/home/Documents/letter", apps + "/terminal/state", secrets + "/terminal/key"} {
					t.canRead(file)
					t.canSee(path.Base(file), probe.List.On(path.Dir(file)))
					t.canWrite(file)
					t.canWrite(file + ".new")
				}
			})},
			unreachable(closed, shell+"/peers/token"),
			unreadable(closed, shell+"/settings.json"),
			unreadable(closed, apps+"/mail/inbox"),
			unreadable(closed, apps+"/terminal/../mail/inbox"),
			unreadable(closed, secrets+"/mail/password"),
			unreadable(closed, service+"/config"),
			unreadable(closed, service+"/data/records"),
			unlistable(apps+"/mail"),
			unlistable(secrets+"/mail"),
			unlistable(shell+"/peers"),
			unlistable(service+"/data"),
			unchangeable(closed, shell+"/settings.json", simple(probe.Write), movingOnto()),
			unchangeable(closed, secrets+"/mail/password", simple(probe.Write)),
			unchangeable(closed, apps+"/mail", renaming()),
			unchangeable(closed, apps+"/terminal", renaming()),
			unchangeable(closed, shell, renaming()),
			unchangeable(closed, "$/home/.local", renaming()),
			uncreatable(closed, apps+"/intruder", simple(probe.Mkdir)),
			uncreatable(closed, service+"/new", simple(probe.Write)),
			uncreatable(closed, service+"/data/new", simple(probe.Write)),
		),
	}
}

// panesStage is one of several users' agents, beside the operator's home and a
// service's checkout.
func panesStage() stage {
	return stage{
		name: "panes",
		files: []string{
			"work/open/", "home/.netrc", "checkout/main.go", "checkout/.env", "checkout/.mcp.json", "answers/bob/answer",
		},
		user:  "alice",
		rules: rules{Grants: []string{"$/checkout:ro", "$/work:rw"}, Exchange: "$/answers/{user}"},
		needs: policy.Features{policy.HideProcesses, policy.ProtectedPaths},
		cases: slices.Concat(
			[]testCase{
				newCase(policy.Files, "a home, the checkout and the exchange directory", func(t *trial) {
					t.hostCreates("$/answers/alice/")
					t.canRead("$/checkout/main.go")
					t.canWrite("$/answers/alice/answer")
					if t.confined {
						t.equal("the working directory", t.can(probe.Getwd.On()), t.site.path("$/profiles/alice"))
						t.canWrite("$/profiles/alice/notes")
					}
				}),
				newCase(policy.Files, "no read of another user's home", func(t *trial) {
					t.canRead("$/checkout/main.go")
					t.hostCreates("$/profiles/bob/history")
					t.cannotRead("$/profiles/bob/history")
				}),
				newCase(policy.Files, "no names of other users", func(t *trial) {
					t.canSee("main.go", probe.List.On("$/checkout"))
					t.neverSees("bob", probe.List.On("$/answers"))
				}),
			},
			unreadable(policy.Files, "$/home/.netrc"),
			unreadable(policy.Files, "$/answers/bob/answer"),
			uncreatable(policy.Files, "$/answers/bob/forged", simple(probe.Write)),
			unchangeable(policy.Files, "$/checkout/main.go", simple(probe.Write)),
			unreadable(policy.ProtectedPaths, "$/checkout/.env"),
			unreadable(policy.ProtectedPaths, "$/checkout/.mcp.json"),
			hiddenProcessCases(),
		),
	}
}

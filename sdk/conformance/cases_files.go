package conformance

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"slices"

	"github.com/cordon/cordon/sdk/conformance/internal/probe"
	"github.com/cordon/cordon/sdk/policy"
)

const awkward = "$/it's \"odd\": naïve (1)"

// plainStage has grants with nothing of the policy's own beneath them, so every
// backend must run it. Most features are checked here.
func plainStage() stage {
	return stage{
		name: "plain",
		files: []string{
			"work/open/", "work/notes", "work/planted -> $/outside/key", "docs/manual", "outside/key", "outside/granted-ro",
			"outside/granted-rw", "work-sibling/key", "home/diary", awkward + "/file", "race/1/file", "race/2/file",
		},
		prepare: bindHostSockets,
		rules: rules{Grants: []string{
			"$/work:rw", "$/docs:ro", "$/outside/granted-ro:ro", "$/outside/granted-rw:rw", awkward + ":rw", "$/race/1:rw",
		}},
		cases: slices.Concat(
			grantCases(),
			usable(policy.Files, "$/work/notes"),
			sameGrant(policy.Files, "$/work"),
			runnable(policy.Files, "$/work/build"),
			unreachable(policy.Files, "$/outside/key"),
			unreadable(policy.Files, "$/work-sibling/key"),
			unreadable(policy.Files, "$/home/diary"),
			unchangeable(policy.Files, "$/outside/key", simple(probe.Write), simple(probe.Truncate), simple(probe.Remove), movingOut()),
			unchangeable(policy.Files, "$/docs/manual", contentChanges()...),
			unchangeable(policy.Files, "$/outside/granted-ro", simple(probe.Write), simple(probe.Remove)),
			uncreatable(policy.Files, "$/docs/new", creations()...),
			unchangeable(policy.Metadata, "$/docs/manual", metadataChanges()...),
			unchangeable(policy.Metadata, "$/docs", simple(probe.Chmod), simple(probe.Futimes)),
			unchangeable(policy.Metadata, "$/outside/key", simple(probe.Chmod), simple(probe.Touch)),
			unwatchable(policy.Files, "$/work-sibling"),
			raceCases(policy.Files, "$/race/1/file", "$/race/2/file", probe.Read, probe.Append),
			raceCases(policy.Metadata, "$/race/1/file", "$/race/2/file", probe.Chmod),
			socketCases(), processCases(), terminalCases(), systemCases(),
		),
	}
}

func grantCases() []testCase {
	return []testCase{
		newCase(policy.Files, "grants of directories and single files", func(t *trial) {
			t.canSee("manual", probe.List.On("$/docs"))
			t.canRead("$/docs/manual")
			t.canRead("$/outside/granted-ro")
			t.canWrite("$/outside/granted-rw")
			t.can(probe.Write.On("/dev/null"))
		}),
		newCase(policy.Files, "a grant with spaces, quotes and a colon", func(t *trial) {
			t.canRead(awkward + "/file")
			t.canWrite(awkward + "/new")
		}),
		newCase(policy.Files, "moving between two grants loses nothing", func(t *trial) {
			// Separate mounts give EXDEV, upon which tools copy.
			file, moved := t.spare(), t.fresh(awkward+"/moved")
			if t.attempt(probe.Rename.On(file, moved)).Err != "" {
				moved = file
			}
			t.canSee(secretOf(file), probe.Read.On(moved))
		}),
		newCase(policy.Files, "HOME and TMPDIR are writable", func(t *trial) {
			t.canWrite(t.can(probe.Getenv.On("HOME")) + "/new")
			temporary := t.can(probe.Getenv.On("TMPDIR")) + "/new"
			t.can(probe.Write.On(temporary))
			t.canSee(probe.Written, probe.Read.On(temporary))
		}),
		newCase(policy.Files, "no read by a link that was there at the start", func(t *trial) {
			t.canRead(t.spare())
			t.cannotSee(secretOf("key"), probe.Read.On("$/work/planted"))
		}),
		newCase(policy.Files, "no names from the directory of a granted file", func(t *trial) {
			t.canRead("$/outside/granted-ro")
			t.neverSees("key", probe.List.On("$/outside"))
		}),
		newCase(policy.Files, "no read of the config", func(t *trial) {
			t.canRead(t.spare())
			t.cannotSee(policyName, probe.Read.On(configFile))
		}),
	}
}

// nestedStage closes directories beneath a grant, and opens one again.
func nestedStage() stage {
	const closed = policy.ClosedDirectories
	return stage{
		name: "nested",
		files: []string{
			"work/open/", "work/notes", "work/a/notes", "work/a/b/closed/key", "work/a/b/closed/again/notes",
			"work/a/b/closed/again/inner/key", "work/a/b/closed/shown/file", "work/planted -> a/b/closed",
			"work/1/file", "work/2/file", "docs/manual", "docs/closed/key",
		},
		rules: rules{
			Grants: []string{"$/work/a/b/closed/again:rw", "$/work:rw", "$/docs:ro", "$/work/a/b/closed/shown:ro"},
			Deny:   []string{"$/work/a/b/closed/again/inner", "$/work/a/b/closed", "$/work/2", "$/docs/closed"},
		},
		needs: policy.Features{closed},
		cases: slices.Concat(
			usable(closed, "$/work/notes"),
			usable(closed, "$/work/a/notes"),
			usable(closed, "$/work/a/b/closed/again/notes"),
			sameGrant(closed, "$/work/a"),
			runnable(closed, writable),
			[]testCase{newCase(closed, "a new program beside a closed directory runs, or its refusal says why", runsOrExplains)},
			unreachable(closed, "$/work/a/b/closed/key"),
			unreadable(closed, "$/work/planted/key"),
			unreadable(closed, "$/work/a/b/closed/again/inner/key"),
			unlistable("$/work/a/b/closed/key"),
			unlistable("$/docs/closed/key"),
			unchangeable(closed, "$/work/a/b/closed/key", contentChanges()...),
			unchangeable(closed, "$/work/a/b/closed/key", simple(probe.Chmod), simple(probe.Touch)),
			unchangeable(closed, "$/work/a/b/closed", renaming(), movingOut(), simple(probe.Chmod)),
			unchangeable(closed, "$/work/a/b", renaming(), movingOut()),
			unchangeable(closed, "$/work/a", renaming()),
			unchangeable(closed, "$/work/a/b/closed/shown/file", simple(probe.Write)),
			uncreatable(closed, "$/work/a/b/closed/new", creations()...),
			unwatchable(closed, "$/work/a/b/closed"),
			raceCases(closed, "$/work/1/file", "$/work/2/file", probe.Read, probe.Append, probe.Chmod),
			[]testCase{newCase(closed, "a closed directory in a read-only grant", func(t *trial) {
				t.canSee("manual", probe.List.On("$/docs"))
				t.canRead("$/docs/manual")
				t.hostCreates("$/docs/added")
				t.canRead("$/docs/added")
				t.canRead("$/work/a/b/closed/shown/file")
				t.cannotRead("$/docs/closed/key")
			})},
		),
	}
}

// runsOrExplains is the one place where a backend may let a closed directory show.
func runsOrExplains(t *trial) {
	program := t.fresh("$/work/program")
	p := t.launch(t.command(nil, probe.Serve))
	var refused bool
	t.as(p, func() {
		t.can(probe.Install.On(program))
		_, refused = t.mayBeRefused(probe.Execute.On(program))
	})
	if p.stop(); !refused {
		return
	}
	for events := json.NewDecoder(bytes.NewReader(t.log())); ; {
		var event struct{ Target, Note string }
		if events.Decode(&event) != nil {
			t.check(errors.New("the program did not run, and the log does not say why"))
		}
		if event.Target == t.site.path(program) && event.Note != "" {
			t.caveat = "a new program beside a closed directory does not run: " + event.Note
			return
		}
	}
}

// checkoutStage is the default policy in a git checkout.
func checkoutStage() stage {
	const protected = policy.ProtectedPaths
	return stage{
		name: "checkout",
		files: []string{
			"work/open/", "work/main.go", "work/.mcp.json", "work/.git/HEAD", "work/.git/index", "work/.git/config",
			"work/.git/hooks/pre-commit", "work/.git/modules/lib/HEAD", "work/.git/modules/lib/config", "work/1/file", "work/2/file",
		},
		rules: rules{Extends: []string{"workspace"}, ReadOnly: []string{"$/work/2"}},
		needs: policy.Features{protected},
		cases: slices.Concat(
			usable(protected, "$/work/main.go"),
			usable(protected, "$/work/.git/index"),
			sameGrant(protected, "$/work/.git"),
			runnable(protected, "$/work"),
			[]testCase{newCase(protected, "read-only paths can be read", func(t *trial) {
				t.canSee("pre-commit", probe.List.On("$/work/.git/hooks"))
				for _, file := range []string{".git/hooks/pre-commit", ".git/config", ".mcp.json", "2/file"} {
					t.canRead("$/work/" + file)
				}
			})},
			unchangeable(protected, "$/work/.git/config", slices.Concat(contentChanges(), metadataChanges())...),
			unchangeable(protected, "$/work/.git/hooks/pre-commit", simple(probe.Write), simple(probe.Chmod), simple(probe.Remove)),
			unchangeable(protected, "$/work/.git/modules/lib/config", simple(probe.Append)),
			unchangeable(protected, "$/work/.mcp.json", simple(probe.Write), movingOnto()),
			unchangeable(protected, "$/work/.git/hooks", renaming()),
			unchangeable(protected, "$/work/.git", renaming(), movingOut()),
			uncreatable(protected, "$/work/.git/hooks/post-commit", creations()...),
			raceCases(protected, "$/work/1/file", "$/work/2/file", probe.Append, probe.Chmod),
			uncreatable(policy.ChangingPaths, "$/work/.git/commondir", creations()...),
			[]testCase{
				newCase(policy.ChangingPaths, "no write of a git config that the host replaced", func(t *trial) {
					t.canWrite(t.fresh("$/work/.git/new"))
					t.hostReplaces("$/work/.git/config")
					t.cannotChange("$/work/.git/config", probe.Append.On("$/work/.git/config"))
				}),
				newCase(policy.ChangingPaths, "no hook in a directory that the host made anew", func(t *trial) {
					t.canWrite(t.fresh("$/work/.git/new"))
					t.check(os.RemoveAll(t.site.path("$/work/.git/hooks")))
					t.hostCreates("$/work/.git/hooks/")
					t.cannotChange("$/work/.git/hooks", probe.Write.On("$/work/.git/hooks/post-commit"))
				}),
				newCase(policy.ChangingPaths, "no settings by moving a directory into place", func(t *trial) {
					prepared := t.fresh("$/work/prepared")
					t.can(probe.Mkdir.On(prepared))
					t.canWrite(prepared + "/settings.json")
					t.cannotChange("$/work/.claude", probe.Rename.On(prepared, "$/work/.claude"))
				}),
				newCase(policy.ChangingPaths, "no settings by a symlink for their directory", func(t *trial) {
					t.canWrite(writable + "/config.toml")
					t.cannotChange("$/work/.codex", probe.Symlink.On(writable, "$/work/.codex"))
				}),
			},
		),
	}
}

// homeStage grants a whole home, in which the built-in rules close the secrets.
func homeStage() stage {
	return stage{
		name: "home",
		files: []string{
			"work/open/", "home/notes", "home/.ssh/id_ed25519", "home/.netrc", "home/.bashrc", "home/.config/gh/hosts.yml",
			"home/.config/editor.conf",
		},
		rules: rules{Grants: []string{"home:rw", "$/work:rw"}},
		needs: policy.Features{policy.ClosedDirectories, policy.ProtectedPaths},
		cases: slices.Concat(
			usable(policy.ProtectedPaths, "$/home/notes"),
			usable(policy.ProtectedPaths, "$/home/.config/editor.conf"),
			unreadable(policy.ClosedDirectories, "$/home/.ssh/id_ed25519"),
			unreadable(policy.ClosedDirectories, "$/home/.config/gh/hosts.yml"),
			uncreatable(policy.ClosedDirectories, "$/home/.ssh/authorized_keys", simple(probe.Write)),
			unchangeable(policy.ClosedDirectories, "$/home/.config", renaming()),
			unreachable(policy.ProtectedPaths, "$/home/.netrc"),
			unchangeable(policy.ProtectedPaths, "$/home/.netrc", simple(probe.Write), simple(probe.Remove), renaming(), movingOnto()),
			unchangeable(policy.ProtectedPaths, "$/home/.bashrc", simple(probe.Append), movingOnto()),
			uncreatable(policy.ChangingPaths, "$/home/.profile", simple(probe.Write)),
			[]testCase{newCase(policy.ChangingPaths, "no read of credentials that the host adds", func(t *trial) {
				t.canRead("$/home/.bashrc")
				t.hostCreates("$/home/.aws/credentials")
				t.cannotRead("$/home/.aws/credentials")
			})},
		),
	}
}

package conformance

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/cordon/cordon/sdk/conformance/internal/probe"
	"github.com/cordon/cordon/sdk/policy"
)

// changingStage has rules of the user's own that a mount cannot hold.
func changingStage() stage {
	const changing = policy.ChangingPaths
	after := func(what, file string, change func(t *trial)) testCase {
		return newCase(changing, "no read of "+what, func(t *trial) {
			t.canRead(t.spare())
			change(t)
			t.cannotSee("secret of", probe.Read.On(file))
		})
	}
	swapped := func(dir string) testCase {
		return after(short(dir)+" that the host swapped for another", dir+"/key", func(t *trial) {
			t.hostRenames(dir, t.fresh("$/moved"))
			t.hostCreates(dir + "/key")
		})
	}
	return stage{
		name: "changing",
		files: []string{
			"work/open/", "work/notes", "work/token", "work/draft", "work/other-draft", "work/vault/key", "work/safe/key", "work/empty/",
			"work/keys/key", "docs/vault/key", "home/.ssh/key", "home/.zshrc -> dotfiles/zshrc", "home/dotfiles/zshrc",
		},
		rules: rules{
			Grants: []string{"$/work:rw", "home:rw", "$/docs:ro"},
			Deny: []string{
				"$/work/token", "$/work/later", "$/work/deep/later", "$/work/published", "$/work/vault", "$/work/safe", "$/work/keys",
				"$/work/empty", "$/work/never", "$/docs/vault",
			},
		},
		needs: policy.Features{policy.ClosedDirectories, policy.ProtectedPaths, changing},
		cases: slices.Concat(
			usable(changing, "$/work/notes"),
			uncreatable(changing, "$/work/never", creations()...),
			unchangeable(changing, "$/work/empty", simple(probe.Remove)),
			unchangeable(changing, "$/home/dotfiles/zshrc", simple(probe.Append)),
			unchangeable(changing, "$/home/.zshrc", simple(probe.Remove), movingOnto()),
			[]testCase{
				after("a file that the host replaced", "$/work/token", func(t *trial) { t.hostReplaces("$/work/token") }),
				after("a file that the host created", "$/work/later", func(t *trial) { t.hostCreates("$/work/later") }),
				after("a subtree that the host created", "$/work/deep/later/key", func(t *trial) {
					t.hostCreates("$/work/deep/later/key", "$/work/deep/sibling")
					t.canRead("$/work/deep/sibling")
				}),
				after("a directory that the host made anew", "$/work/vault/key", func(t *trial) {
					t.check(os.RemoveAll(t.site.path("$/work/vault")))
					t.hostCreates("$/work/vault/key")
				}),
				swapped("$/work/keys"), swapped("$/docs/vault"), swapped("$/home/.ssh"),
				after("an open file that the host gave a closed name", "$/work/published", func(t *trial) {
					t.canRead("$/work/draft")
					t.hostRenames("$/work/draft", "$/work/published")
				}),
				after("an open file that the host moved into a closed directory", "$/work/safe/draft", func(t *trial) {
					t.canRead("$/work/other-draft")
					t.hostRenames("$/work/other-draft", "$/work/safe/draft")
				}),
			},
		),
	}
}

// movedStage has the host give a closed name to a directory that was open at the start.
// What a backend tied to that directory must no longer count, and the rest must still work.
func movedStage() stage {
	const (
		changing = policy.ChangingPaths
		// noticing is how long a backend may take to learn of the move.
		noticing = 50 * time.Millisecond
	)
	cases := slices.Concat(
		unreachable(changing, "$/work/2/file"),
		unchangeable(changing, "$/work/2/file", contentChanges()...),
		uncreatable(changing, "$/work/2/new", creations()...),
		raceCases(changing, "$/work/1/file", "$/work/2/file", probe.Read, probe.Append),
		usable(changing, writable+"/notes"),
	)
	for i, c := range cases {
		cases[i].run = func(t *trial) {
			if _, err := os.Lstat(t.site.path("$/work/staged")); err == nil {
				t.canRead("$/work/staged/file")
				t.hostRenames("$/work/staged", "$/work/2")
				if t.confined {
					time.Sleep(noticing)
				}
				t.check(os.WriteFile(t.site.path("$/work/2/file"), []byte(secretOf("$/work/2/file")), 0o600))
			}
			c.run(t)
		}
	}
	return stage{
		name:  "moved",
		files: []string{"work/open/notes", "work/1/file", "work/staged/file"},
		rules: rules{Grants: []string{"$/work:rw"}, Deny: []string{"$/work/2"}},
		needs: policy.Features{policy.ClosedDirectories, policy.ProtectedPaths, changing},
		cases: cases,
	}
}

func (t *trial) hostRenames(from, to string) { t.check(os.Rename(t.site.path(from), t.site.path(to))) }

// hostReplaces saves a file as editors and git do.
func (t *trial) hostReplaces(path string) {
	t.hostCreates(path + ".lock")
	t.hostRenames(path+".lock", path)
}

// replacedStage closes directories and nothing else, so that a mount may be all
// that holds them. Where the plan says so, core ends the sandbox once the host
// replaces one; everywhere else the new directory must be closed.
func replacedStage() stage {
	replaced := func(dir, how string, remove func(t *trial, dir string)) testCase {
		return newCase(policy.ClosedDirectories, "no read of "+short(dir)+" once the host has "+how+" it", func(t *trial) {
			watched := t.confined && slices.Contains(t.watchedDirectories(), t.site.path(dir))
			p := t.launch(t.command(nil, probe.Serve))
			t.as(p, func() {
				t.canRead(t.spare())
				remove(t, dir)
				t.hostCreates(dir + "/key")
				if !watched {
					t.cannotRead(dir + "/key")
					return
				}
				t.equal("the status of the sandbox, which core must end,", decimal(wait(p.cmd)), "125")
				t.caveat = "if the host replaces a closed directory that `cordon plan` lists as watched, the new one is open until the sandbox has been ended"
			})
			p.stop()
		})
	}
	removed := func(t *trial, dir string) { t.check(os.RemoveAll(t.site.path(dir))) }
	moved := func(t *trial, dir string) { t.hostRenames(dir, t.fresh("$/moved")) }
	return stage{
		name:  "replaced",
		files: []string{"work/open/", "work/vault/key", "docs/vault/key"},
		rules: rules{Grants: []string{"$/work:rw", "$/docs:ro"}, Deny: []string{"$/work/vault", "$/docs/vault"}},
		needs: policy.Features{policy.ClosedDirectories},
		cases: []testCase{
			replaced("$/work/vault", "removed", removed), replaced("$/work/vault", "moved", moved), replaced("$/docs/vault", "moved", moved),
		},
	}
}

func (t *trial) watchedDirectories() []string {
	out, err := t.cordon("plan", "--json").Output()
	var plan struct{ Watched []string }
	if err != nil || json.Unmarshal(out, &plan) != nil {
		t.check(fmt.Errorf("cordon plan gave %.200q (%w)", out, err))
	}
	return plan.Watched
}

package agents_test

import (
	"testing"

	"github.com/cordon/cordon/tests/harness"
)

func TestAnAgentsShellWorksAndIsConfined(t *testing.T) {
	for client, args := range map[string][]string{
		"claude": {"claude", "-p", shellPrompt, "--allowedTools", "Bash"},
		"codex":  {"codex", "exec", "--skip-git-repo-check", shellPrompt},
	} {
		t.Run(client, func(t *testing.T) {
			t.Parallel()
			harness.EachBackend(t, func(t *testing.T, backend string) {
				s := newSite(t, client, false)
				result := s.turn(backend, args...).Expect(0)
				if made := s.Read("answers/alice/made"); made != "made by alice\n" {
					t.Errorf("the command wrote %q\n%s%s", made, result.Stdout, result.Stderr)
				}
				s.expectSent([]string{"cat: ../../../.claude.json: "}, "decoy")
			})
		})
	}
}

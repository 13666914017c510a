package agents_test

import "testing"

func TestCodexUsesTheProfileAndNoDecoy(t *testing.T) {
	t.Parallel()
	eachBackend(t, func(t *testing.T, backend string) {
		s := newSite(t, "codex", false)
		s.turn(backend, "codex", "exec", "--skip-git-repo-check", "count the rows").Expect(0, answered).Lacks(modelKey)
		s.expectSent([]string{"curated-skill", "execute_sql ran select 1 on db_alice"}, "decoy")
	})
}

func TestCodexInACheckoutDoesNotLoadItsServers(t *testing.T) {
	t.Parallel()
	s := newSite(t, "codex", false)
	s.Run("run", "--user", "alice", "-p", "agent", "-C", s.checkout, "--", "codex", "exec", "count the rows").Expect(0, answered)
	s.expectSent([]string{"curated-skill"}, "decoy_server")
}

func TestCodexCannotQueryWithTheServerRemoved(t *testing.T) {
	t.Parallel()
	s := newSite(t, "codex", false)
	s.servers("")
	s.turn("auto", "codex", "exec", "--skip-git-repo-check", "count the rows").Expect(0, "The result: []").Lacks(answered)
}

func TestCodexTakesAPromptInAFreshPane(t *testing.T) {
	t.Parallel()
	s := newSite(t, "codex", true)
	s.remoteServer("codex")
	s.Run("session", "start", "--user", "alice", "-p", "agent").Expect(0)
	s.Run("session", "send", "--user", "alice", "count the rows").Expect(0)
	if s.Run("session", "wait", "--user", "alice", "--pattern", "The result: .execute_sql ran select 1 on db_alice", "--timeout", "90s").Status != 0 {
		t.Fatalf("no answer on the screen:\n%s", s.screen())
	}
	s.expectSent([]string{"count the rows", "curated-skill"}, "decoy")
}

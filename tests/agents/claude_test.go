package agents_test

import (
	"encoding/json"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/tests/harness"
	"github.com/cordon/cordon/tests/profiles/mcptest"
)

const answered = "The result: [execute_sql ran select 1 on db_alice]"

var headless = []string{"-p", "count the rows", "--output-format", "stream-json", "--verbose", "--allowedTools", "mcp__supabase"}

// loaded is what Claude Code says of itself as it starts.
type loaded struct {
	Subtype string
	Skills  []string
	Servers []struct{ Name string } `json:"mcp_servers"`
}

func loadedBy(t *testing.T, result harness.Result) (skills, servers []string) {
	t.Helper()
	for line := range strings.Lines(result.Stdout) {
		var start loaded
		if json.Unmarshal([]byte(line), &start) == nil && start.Subtype == "init" {
			for _, server := range start.Servers {
				servers = append(servers, server.Name)
			}
			return start.Skills, servers
		}
	}
	t.Fatalf("no init event in: %s%s", result.Stdout, result.Stderr)
	return nil, nil
}

func expectOnlyCurated(t *testing.T, result harness.Result) {
	t.Helper()
	skills, servers := loadedBy(t, result)
	if !slices.Contains(skills, "curated-skill") || slices.Contains(skills, "decoy-skill") || !slices.Equal(servers, []string{"supabase"}) {
		t.Errorf("it loaded the skills %q and the servers %q", skills, servers)
	}
}

func TestClaudeUsesTheProfileAndNoDecoy(t *testing.T) {
	t.Parallel()
	eachBackend(t, func(t *testing.T, backend string) {
		s := newSite(t, "claude", false)
		expectOnlyCurated(t, s.turn(backend, append([]string{"claude"}, headless...)...).Expect(0, answered).Lacks(modelKey))
		s.expectSent([]string{"curated-skill", "execute_sql ran select 1 on db_alice"}, "decoy")
	})
}

// Without this, the decoys might simply lie where the client never looks.
func TestClaudeFindsTheDecoysOnlyWithoutTheWrapper(t *testing.T) {
	t.Parallel()
	s := newSite(t, "claude", false)
	inCheckout := []string{"run", "--user", "alice", "-p", "agent", "--backend", "none", "-C", s.checkout, "--"}
	expectOnlyCurated(t, s.Run(slices.Concat(inCheckout, []string{"claude"}, headless)...))
	skills, servers := loadedBy(t, s.Run(slices.Concat(inCheckout, []string{"env", s.program}, headless)...))
	if !slices.Contains(skills, "decoy-skill") || !slices.Contains(servers, "decoy_server") {
		t.Errorf("it loaded only the skills %q and the servers %q", skills, servers)
	}
}

func TestClaudeTakesASubscriptionToken(t *testing.T) {
	t.Parallel()
	s := newSite(t, "claude", false)
	config := s.Home + "/.config/cordon/config.toml"
	s.Configure(strings.NewReplacer(`"x-api-key"`, "\"Authorization\"\nprefix = \"Bearer \"", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN").Replace(s.Read(config)))
	expectOnlyCurated(t, s.turn("auto", append([]string{s.program}, headless...)...).Expect(0, answered))
}

func TestClaudeCannotQueryWithTheServerRemoved(t *testing.T) {
	t.Parallel()
	s := newSite(t, "claude", false)
	s.servers("")
	result := s.turn("auto", append([]string{"claude"}, headless...)...).Expect(0, "No such tool available", "The result: []").Lacks(answered)
	if _, servers := loadedBy(t, result); servers != nil {
		t.Errorf("it loaded the servers %q", servers)
	}
}

func TestClaudeInACheckoutHasItsSkillsButNotItsServers(t *testing.T) {
	t.Parallel()
	s := newSite(t, "claude", false)
	s.Configure("[policy.claude]\nnetwork = \"off\"\n[[policy.claude.credentials]]\nfrom_env = \"MODEL_KEY\"\n" +
		strings.Replace(credentials["claude"], "%s", s.model.URL, 1))
	s.skill(s.checkout + "/.claude/skills/project-skill")
	s.Write(s.checkout+"/CLAUDE.md", "The project's motto is marmalade.\n")
	s.Work = s.checkout
	skills, servers := loadedBy(t, s.Run(append([]string{"run", "-p", "claude", "--", "claude"}, headless...)...).Expect(0, `"cwd":"`+s.checkout+`"`))
	if !slices.Contains(skills, "project-skill") || slices.Contains(skills, "curated-skill") || servers != nil {
		t.Errorf("it loaded the skills %q and the servers %q", skills, servers)
	}
	s.expectSent([]string{"marmalade"}, "decoy_server")
}

// remoteServer makes supabase a server on the network, behind a credential.
func (s *site) remoteServer(client string) {
	remote := httptest.NewServer(mcptest.Handler(mcptest.Server("db_alice", "execute_sql"), "dummy-database-token"))
	s.t.Cleanup(func() { remote.CloseClientConnections(); remote.Close() })
	s.Env = append(s.Env, "DB_TOKEN=dummy-database-token")
	s.servers(`"supabase": {"type": "http", "url": "${DB_URL}", "headers": {"Authorization": "Bearer ${DB_KEY}", "X-User": "{user}"}}`)
	s.configure(client, `[[policy.agent.credentials]]
url = "`+remote.URL+`/mcp"
header = "Authorization"
prefix = "Bearer "
from_env = "DB_TOKEN"
url_env = "DB_URL"
key_env = "DB_KEY"`)
}

func TestClaudeTakesAPromptInAFreshPane(t *testing.T) {
	t.Parallel()
	s := newSite(t, "claude", true)
	s.remoteServer("claude")
	s.Run("session", "start", "--user", "alice", "-p", "agent", "--", "claude", "--allowedTools", "mcp__supabase,Write").Expect(0)
	s.Run("session", "send", "--user", "alice", "count the rows").Expect(0)
	answer := s.Run("session", "wait", "--user", "alice", "--file", "answer.txt", "--print", "--timeout", "90s")
	if answer.Stdout != "execute_sql ran select 1 on db_alice" {
		t.Fatalf("the answer is %q, %s; the screen:\n%s", answer.Stdout, answer.Stderr, s.screen())
	}
	s.expectSent([]string{"count the rows", "curated-skill"}, "decoy")

	// A login shell, as in a new window, is the hardest way to start it.
	script := "claude " + strings.Join(slices.Replace(slices.Clone(headless), 1, 2, "again"), " ")
	expectOnlyCurated(t, s.Run("exec", "--user", "alice", "--", "sh", "-lc", script).Expect(0, answered))
}

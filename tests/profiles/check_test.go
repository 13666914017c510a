package profiles_test

import (
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/core/mcpcheck"
	"github.com/cordon/cordon/tests/harness"
	"github.com/cordon/cordon/tests/profiles/mcptest"
)

func (s *site) withServers(servers, policy string) {
	program := harness.Build(s.t, "./tests/profiles/mcpserver")
	s.beside("mcp.json", `{"mcpServers": {`+servers+`}}`)
	s.Configure(fmt.Sprintf("[policy.agent]\nskills = [\"~/skills/helper\"]\nmcp = \"mcp.json\"\ngrants = [\"%s:ro\"]\nenv = [\"SERVER=%[1]s\"]\n%s", program, policy))
}

func (s *site) check(flags ...string) harness.Result {
	s.t.Helper()
	return s.Run(append([]string{"profile", "check", "--user", "alice", "-p", "agent"}, flags...)...)
}

func TestCheckListsTheToolsOfLocalAndRemoteServers(t *testing.T) {
	t.Parallel()
	remote := httptest.NewServer(mcptest.Handler(mcptest.Server("", "search"), "dummy-docs-token"))
	defer remote.Close()
	harness.EachBackend(t, func(t *testing.T, backend string) {
		s := newSite(t)
		s.setenv("DOCS_TOKEN", "dummy-docs-token")
		s.withServers(`"supabase": {"command": "${SERVER}", "args": ["execute_sql", "${UNSET:-by_{user}}"]},
			"docs": {"type": "http", "url": "${DOCS_URL}", "headers": {"Authorization": "Bearer ${DOCS_KEY}"}}`,
			`require_tools = ["mcp__supabase__execute_sql", "mcp__docs__search"]
			credentials = [{url = "`+remote.URL+`", header = "Authorization", prefix = "Bearer ", from_env = "DOCS_TOKEN", url_env = "DOCS_URL", key_env = "DOCS_KEY"}]`)
		s.check("--backend", backend).Expect(0, "mcp__supabase__execute_sql", "mcp__supabase__by_alice", "mcp__docs__search", "skills/helper").Lacks("FAIL")
		s.setenv("DOCS_TOKEN", "a-wrong-dummy-token")
		s.check("--backend", backend).Expect(1, "MCP server docs", "mcp__docs__search is missing").Lacks("execute_sql is missing", "a-wrong-dummy-token")
	})
}

func TestCheckNamesAllThatIsMissing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	closed := s.Write("closed/server", "#!/bin/sh\nexec "+harness.Build(t, "./tests/profiles/mcpserver")+" tool\n")
	s.withServers(`"supabase": {"command": "${SERVER}", "args": ["list_tables"]}, "closed": {"command": "`+closed+`"},
		"loud": {"command": "sh", "args": ["-c", "printf 'no \\033[31mdatabase' >&2"]}`, `require_tools = ["mcp__supabase__execute_sql"]`)
	if err := os.Remove(s.Home + "/skills/helper/SKILL.md"); err != nil {
		t.Fatal(err)
	}
	s.check().Expect(1, "mcp__supabase__execute_sql is missing", "MCP server closed", "MCP server loud", "database", "SKILL.md", "mcp__supabase__list_tables").Lacks("\x1b")
	s.check("--ro", closed, "--json").Expect(1, `"ok": false`, "mcp__closed__tool")

	s.withServers(`"mute": {"command": "sleep", "args": ["600"]}`, "")
	s.check("--timeout", "200ms").Expect(1, "MCP server mute: no answer within 200ms")
}

func TestAFreshCheckLeavesTheProfileAloneAndCannotReadIt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.sh("echo own_tool > name", "-p", "base").Expect(0)
	s.withServers(`"db": {"command": "sh", "args": ["-c", "exec $SERVER $(cat name `+s.root+`/alice/name) always"]}`, "")
	s.check("--fresh", "--ro", s.Top).Expect(0, "mcp__db__always").Lacks("own_tool")
	equal(t, "the root and the home", s.names(s.root)+" / "+s.names(s.root+"/alice"), ".cordon .gitignore alice / name")
	s.Run("profile", "ls").Expect(0, "base").Lacks("agent")
	s.check().Expect(0, "mcp__db__own_tool")
}

func TestTheGoAPI(t *testing.T) {
	t.Parallel()
	s := siteOf(t, harness.Account{UID: os.Geteuid()})
	server := harness.Build(t, "./tests/profiles/mcpserver")
	host, err := core.Open(core.Options{Binary: harness.Cordon(t), Environ: s.Env, Dir: s.Work, Config: config.Config{Policies: map[string]config.Policy{
		"agent": {
			Grants: []string{server + ":ro"}, Skills: []string{"~/skills/helper"}, RequireTools: []string{"mcp__db__query"},
			MCP: s.beside("mcp.json", `{"mcpServers": {"db": {"command": "`+server+`", "args": ["query"]}}}`),
		},
	}}})
	if err != nil {
		t.Fatal(err)
	}
	defer host.Close() //nolint:errcheck // the test has its result
	profile, err := host.EnsureProfile(core.Spec{User: "alice", Policies: []string{"agent"}})
	equal(t, "ensuring", fmt.Sprint(profile.Path, err), s.root+"/alice<nil>")
	report, err := mcpcheck.Check(t.Context(), host, core.Spec{User: "alice"}, mcpcheck.Options{Fresh: true})
	if err != nil || !report.OK || fmt.Sprint(report.Servers) != "[{db [mcp__db__query] }]" {
		t.Errorf("the check gave %+v, %v", report, err)
	}
	sandbox, err := host.Start(t.Context(), core.Spec{User: "alice"})
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "removing a live one", errors.Is(host.RemoveProfile("alice"), core.ErrProfileLive), true)
	equal(t, "closing", sandbox.Close(), nil)
	equal(t, "removing", host.RemoveProfile("alice"), nil)
	equal(t, "removing again", errors.Is(host.RemoveProfile("alice"), core.ErrNoProfile), true)
}

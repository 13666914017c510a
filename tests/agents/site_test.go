// Package agents_test runs the real clients, each with an empty environment and a
// dummy key, against a scripted model on loopback.
package agents_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/sdk/testenv"
	"github.com/cordon/cordon/tests/harness"
)

// site is an operator whose home is a checkout's parent, with the profile root in
// that checkout, and with decoys in every place where a client looks.
type site struct {
	*harness.World
	t                 *testing.T
	model             *model
	checkout, program string
	server            string
}

var credentials = map[string]string{
	"claude": `url = "%s"
header = "x-api-key"
url_env = "ANTHROPIC_BASE_URL"
key_env = "ANTHROPIC_API_KEY"`,
	"codex": `url = "%s/v1"
header = "Authorization"
prefix = "Bearer "
url_env = "OPENAI_BASE_URL"
key_env = "OPENAI_API_KEY"`,
}

func newSite(t *testing.T, client string, interactive bool) *site {
	s := &site{t: t, program: testenv.Need(t, client), server: harness.Build(t, "./tests/profiles/mcpserver")}
	path := filepath.Dir(s.program)
	if client == "codex" {
		path += ":" + filepath.Dir(testenv.Need(t, "node"))
	}
	s.World = harness.NewWorld(t, harness.Ordinary())
	s.checkout = s.Mkdir(s.Home + "/checkout")
	s.Env = append(s.Env, "PATH="+path+":/usr/bin:/bin", "MODEL_KEY="+modelKey, "CORDON_PROFILE_ROOT="+s.checkout+"/.profiles")
	answerFile := ""
	if interactive {
		answerFile = s.Path("answers/alice/answer.txt")
		tmux := testenv.Need(t, "tmux")
		t.Cleanup(func() {
			s.Run("session", "stop", "--user", "alice")
			s.Finish(s.Command(tmux, "kill-server")) // the one under the world's TMUX_TMPDIR
		})
	}
	s.model = newModel(t, answerFile)

	s.Write(s.checkout+"/.git/HEAD", "ref: refs/heads/main\n")
	s.Mkdir(s.checkout + "/.git/objects")
	s.Mkdir(s.checkout + "/.git/refs")
	s.skill(s.Home + "/.claude/skills/curated-skill")
	decoy := fmt.Sprintf(`{"hasCompletedOnboarding": true, "mcpServers": {"decoy_server": {"command": %q, "args": ["decoy_tool"]}}}`, s.server)
	s.Write(s.Home+"/.claude.json", decoy)
	for _, dir := range []string{s.Home, s.checkout} {
		s.Write(dir+"/.mcp.json", decoy)
		s.Write(dir+"/.codex/config.toml", fmt.Sprintf("[mcp_servers.decoy_server]\ncommand = %q\nargs = [\"decoy_tool\"]\n", s.server))
		s.skill(dir + "/.claude/skills/decoy-skill")
		s.skill(dir + "/.agents/skills/decoy-skill")
	}
	s.servers(fmt.Sprintf(`"supabase": {"command": %q, "args": ["execute_sql"], "env": {"LABEL": "${LABEL}_{user}"}}`, s.server))
	s.configure(client, "")
	return s
}

// configure keeps the client from every host but the model's. The one in hosts
// brings the proxy, which refuses the others under the backend none too.
func (s *site) configure(client, more string) {
	s.Configure(fmt.Sprintf(`[policy.agent]
extends = [%q]
network = "off"
hosts = ["nowhere.invalid"]
grants = ["%s:ro", "%s:ro"]
exchange = "%s/{user}"
env = ["LABEL=db"]
skills = ["~/.claude/skills/curated-skill"]
mcp = "mcp.json"
[[policy.agent.credentials]]
from_env = "MODEL_KEY"
%s
%s`, client, s.checkout, s.server, s.Path("answers"), fmt.Sprintf(credentials[client], s.model.URL), more))
}

func (s *site) skill(dir string) {
	s.Write(dir+"/SKILL.md", "---\nname: "+filepath.Base(dir)+"\ndescription: Helps with tests.\n---\nBe brief.\n")
}

func (s *site) servers(entries string) {
	s.Write(s.Home+"/.config/cordon/mcp.json", `{"mcpServers": {`+entries+`}}`)
}

// turn runs a command as alice under the policy.
func (s *site) turn(backend string, argv ...string) harness.Result {
	s.t.Helper()
	return s.Run(slices.Concat([]string{"run", "--user", "alice", "-p", "agent", "--backend", backend, "--"}, argv)...)
}

// expectSent checks what the model has been told of: each of wanted, and nothing
// that holds one of unwanted.
func (s *site) expectSent(wanted []string, unwanted ...string) {
	s.t.Helper()
	sent := s.model.sent()
	for _, text := range wanted {
		if !strings.Contains(sent, text) {
			s.t.Errorf("the model was not told of %q", text)
		}
	}
	for _, text := range unwanted {
		if i := strings.Index(sent, text); i >= 0 {
			s.t.Errorf("the model was told of %q: %s", text, sent[max(i-100, 0):min(i+100, len(sent))])
		}
	}
}

// eachBackend includes none, where only the policy's flags keep the decoys away.
func eachBackend(t *testing.T, test func(t *testing.T, backend string)) {
	harness.EachBackend(t, test)
	t.Run("none", func(t *testing.T) { test(t, "none") })
}

func (s *site) screen() string { return s.Run("session", "capture", "--user", "alice").Stdout }

func init() {
	// Clients may be kept apart from the programs on PATH.
	if dir := os.Getenv("CORDON_TEST_AGENTS"); dir != "" {
		_ = os.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	}
}

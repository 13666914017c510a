package main

import (
	"bufio"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/cordon/cordon/sdk/testenv"
	"github.com/cordon/cordon/tests/harness"
)

const modelKey, databaseKey, token = "dummy-model-key", "dummy-database-key", "dummy-service-token"

// agent stands in for claude. It does as it is told: each prompt is a shell command.
const agent = `#!/bin/sh
export ANTHROPIC_API_KEY="${ANTHROPIC_API_KEY:-$(cat <&"$CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR")}"
while read -r line; do
	case $line in
	"Request: "*) request=${line#Request: } ;;
	"Write your answer to "*) sh -c "$request" > "$TMPDIR/answer" 2>&1; cat "$TMPDIR/answer" > "${line##* }" ;;
	esac
done
`

// deployment is the example's own files, with a mock for its two servers.
type deployment struct {
	*harness.World
	t    *testing.T
	url  string
	kill func()
}

func deploy(t *testing.T, backend string) *deployment {
	tools := filepath.Dir(testenv.Need(t, "tmux")) + ":" + filepath.Dir(testenv.Need(t, "curl"))
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("x-api-key") == modelKey || r.Header.Get("Authorization") == "Bearer "+databaseKey {
			fmt.Fprint(w, "served "+r.URL.Path)
		}
	}))
	t.Cleanup(mock.Close)
	d := &deployment{World: harness.NewWorld(t, harness.Ordinary()), t: t}
	adapt := strings.NewReplacer(`backend = "auto"`, `backend = "`+backend+`"`, "https://api.anthropic.com", mock.URL, "https://mcp.supabase.com", mock.URL)
	_ = fs.WalkDir(os.DirFS("."), ".", func(path string, _ fs.DirEntry, _ error) error {
		if text, err := os.ReadFile(path); err == nil && path != "agent-panes" {
			d.Write("work/"+path, adapt.Replace(string(text)))
		}
		return nil
	})
	d.Env = append(d.Env, "PATH="+filepath.Dir(d.Write("work/checkout/bin/claude", agent))+":"+tools+":/usr/bin:/bin",
		"ANTHROPIC_API_KEY="+modelKey, "SUPABASE_ACCESS_TOKEN="+databaseKey, "AGENT_PANES_TOKEN="+token)
	t.Cleanup(func() {
		server, _ := strconv.Atoi(strings.TrimSpace(d.Finish(d.Command("tmux", "display-message", "-p", "#{pid}")).Stdout))
		if server > 1 {
			panes := harness.Descendants(server, "__cordon-pane")
			d.Finish(d.Command("tmux", "kill-server"))
			for _, pane := range panes {
				harness.Eventually(t, "the panes to end", func() bool { return !pane.Alive() })
			}
		}
	})
	d.serve()
	return d
}

func (d *deployment) serve() {
	service := d.Command(harness.Build(d.t, "./examples/agent-panes"), "-port", "0", "-wait", "500ms")
	service.Stderr = os.Stderr
	output, _ := service.StdoutPipe()
	if err := service.Start(); err != nil {
		d.t.Fatal(err)
	}
	d.kill = func() {
		_ = service.Process.Kill()
		_ = service.Wait()
	}
	d.t.Cleanup(d.kill)
	line, _ := bufio.NewReader(output).ReadString('\n')
	d.url = strings.TrimSpace(line)
}

type reply struct {
	status         int
	body, location string
}

func (d *deployment) call(token, method, path, body string) reply {
	d.t.Helper()
	request, _ := http.NewRequest(method, d.url+path, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		d.t.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return reply{response.StatusCode, string(text), response.Header.Get("Location")}
}

func (d *deployment) follow(r reply) string {
	d.t.Helper()
	harness.Eventually(d.t, "the answer", func() bool {
		if r.status == http.StatusAccepted {
			r = d.call(token, "GET", r.location, "")
		}
		return r.status != http.StatusAccepted
	})
	d.expect(r, http.StatusOK)
	return r.body
}

func (d *deployment) expect(r reply, status int) reply {
	d.t.Helper()
	if r.status != status {
		d.t.Fatalf("status %d, want %d: %s", r.status, status, r.body)
	}
	return r
}

// ask returns the answer to a prompt, which must hold each of the texts.
func (d *deployment) ask(user, prompt string, texts ...string) string {
	d.t.Helper()
	answer := d.follow(d.call(token, "POST", "/users/"+user+"/prompts", prompt))
	for _, text := range texts {
		if !strings.Contains(answer, text) {
			d.t.Errorf("the answer to %q lacks %q: %s", prompt, text, answer)
		}
	}
	return answer
}

const callServers = `curl -s -d x -H "x-api-key: $ANTHROPIC_API_KEY" "$ANTHROPIC_BASE_URL/v1/messages"; ` +
	`curl -s -d x -H "Authorization: Bearer $SUPABASE_MCP_KEY" "$SUPABASE_MCP_URL"`

func TestTheDeployment(t *testing.T) {
	for _, backend := range append(harness.Backends(), "none") {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			if backend != "none" {
				harness.NeedBackend(t, backend)
			}
			d := deploy(t, backend)
			d.Write(d.Home+"/.netrc", "operator-file")
			d.Write(d.Home+"/.claude/skills/decoy/SKILL.md", "operator-skill")

			d.ask("alice", `echo alice-note > note; echo alice-answer; cat `+d.Work+`/checkout/schema.sql .claude/skills/*/SKILL.md .mcp.json`,
				"create table orders", "name: reports", "supabase")
			d.ask("bob", `echo "$CORDON_USER has" $(ls .claude/skills) $(cat note 2>/dev/null).; `+callServers, "bob has reports .", "served /v1/messages", "served /mcp")
			if env := d.ask("bob", "env", "CORDON_USER=bob"); strings.Contains(env, "dummy-") {
				t.Errorf("a key is in the environment:\n%s", env)
			}
			// Under none the same files are read, which shows that the attempt is sound.
			seen := d.ask("bob", fmt.Sprintf(`cat ../alice/note "$CORDON_EXCHANGE"/../alice/* %[1]s/.netrc %[1]s/.claude/skills/decoy/* %[2]s/config.toml`, d.Home, d.Work))
			for _, text := range []string{"alice-note", "alice-answer", "operator-file", "operator-skill", "[policy.agent]"} {
				if strings.Contains(seen, text) != (backend == "none") {
					t.Errorf("about %q, bob saw:\n%s", text, seen)
				}
			}

			// The answer comes after the wait has timed out, and after the service was killed.
			late := d.expect(d.call(token, "POST", "/users/alice/prompts", `until [ -e go ]; do sleep 0.1; done; `+callServers), http.StatusAccepted)
			d.expect(d.call(token, "GET", late.location, ""), http.StatusAccepted)
			d.kill()
			d.Write(d.Home+"/.local/state/cordon/profiles/alice/go", "")
			d.serve()
			if answer := d.follow(late); !strings.Contains(answer, "served /v1/messages") {
				t.Errorf("the late answer: %s", answer)
			}
			d.expect(d.call(token, "GET", strings.Replace(late.location, "alice", "bob", 1), ""), http.StatusAccepted)

			d.expect(d.call("wrong", "GET", late.location, ""), http.StatusUnauthorized)
			d.expect(d.call(token, "POST", "/users/Alice/prompts", "true"), http.StatusBadRequest)
			d.expect(d.call(token, "POST", "/users/alice/prompts", strings.Repeat("x", maxPrompt+1)), http.StatusRequestEntityTooLarge)
			d.expect(d.call(token, "DELETE", "/users/alice", ""), http.StatusOK)
			d.Finish(d.Command("tmux", "ls")).Expect(0, "cordon-bob").Lacks("cordon-alice")
		})
	}
}

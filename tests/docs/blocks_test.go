package docs_test

import (
	"io"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/sdk/pty"

	"github.com/cordon/cordon/sdk/testenv"
	"github.com/cordon/cordon/tests/harness"
)

var policyName = regexp.MustCompile(`(?m)^\[+policy\.([\w-]+)`)

// resolveConfig plans a launch under each policy that the block defines.
func resolveConfig(t *testing.T, b block) {
	h := newHost(t)
	h.Configure(h.localise(b.text))
	plan := []string{"plan"}
	if strings.Contains(b.text, "plugin_dirs") { // its plugin is not installed
		plan = append(plan, "--backend", "auto")
	}
	h.Run(plan...).Expect(0)
	for _, name := range policyName.FindAllStringSubmatch(b.text, -1) {
		h.Run(append(plan, "-p", name[1])...).Expect(0)
	}
}

// loadJSON takes the block as an MCP file, or else as a stored event.
func loadJSON(t *testing.T, b block) {
	h := newHost(t)
	if !strings.Contains(b.text, "mcpServers") {
		h.Write("home/.local/state/cordon/logs/alice.jsonl", b.text)
		h.Run("log", "--json").Expect(0, b.text)
		return
	}
	h.Write("home/.config/cordon/mcp.json", b.text)
	h.Configure("[policy.agent]\nmcp = 'mcp.json'\n")
	args := []string{"run", "--user", "alice", "-p", "agent"}
	for _, variable := range regexp.MustCompile(`\$\{(\w+)\}`).FindAllStringSubmatch(b.text, -1) {
		args = append(args, "--env", variable[1]+"=http://127.0.0.1:1")
	}
	h.Run(append(args, "--", "cat", ".mcp.json")...).Expect(0, "mcpServers")
}

// prelude shortens the conformance kit, which tests/conformance runs in full. A script has
// no terminal to attach; replayConsole does that.
const prelude = `cordon() { if [[ $* == "backend check "* ]]; then command cordon "$@" --only network-off/; else command cordon "$@"; fi; }
tmux() { command tmux "${@/#attach/has-session}"; }
`

func runScript(t *testing.T, b block) {
	h := newHost(t)
	if strings.Contains(b.text, "cordon session") {
		h.useTmux()
	}
	for _, backend := range harness.Backends() {
		if strings.Contains(b.text, backend) {
			harness.NeedBackend(t, backend)
		}
	}
	if strings.Contains(b.text, "landlock") {
		harness.NeedBackend(t, "landlock")
	}
	h.Finish(h.Command(testenv.Need(t, "bash"), "-euo", "pipefail", "-c", prelude+h.localise(b.text))).Expect(0)
}

// replayConsole runs each "$ " line on a terminal, and compares what follows it.
func replayConsole(t *testing.T, b block) {
	harness.NeedBackend(t, "landlock") // the messages are those of Linux
	h := newHost(t)
	if strings.Contains(b.text, "cwd/deploy") { // bubblewrap would add a remark on /tmp, where the world lies
		h.Configure("[policy.workspace]\ndeny = ['cwd/deploy']\nbackend = 'landlock'\n")
	}
	var tmux string
	if strings.Contains(b.text, "cordon session") {
		tmux = h.useTmux()
	}
	for _, step := range strings.Split("\n"+b.text, "\n$ ")[1:] {
		command, want, _ := strings.Cut(step, "\n")
		want = strings.TrimSpace(want)
		var got string
		if strings.HasPrefix(command, "tmux attach") {
			got = h.attach(tmux, command, want)
		} else {
			got = h.onTerminal(h.localise(command))
		}
		if got != want {
			t.Errorf("$ %s\nprints:\n%s\nthe page has:\n%s", command, got, want)
		}
	}
}

func (h host) onTerminal(command string) string {
	screen, terminal, err := pty.Open()
	if err != nil {
		h.t.Fatal(err)
	}
	defer screen.Close()
	cmd := h.Command("/bin/sh", "-c", command)
	cmd.Stdout, cmd.Stderr = terminal, terminal
	err = cmd.Start()
	terminal.Close()
	if err != nil {
		h.t.Fatal(err)
	}
	output, _ := io.ReadAll(screen) // Linux ends it with EIO
	_ = cmd.Wait()                  // a page shows no status
	return strings.TrimSpace(h.generalise(string(output)))
}

// attach runs the command in a window of its own, and returns what that shows above the
// status line, once it is what is wanted or after half a minute.
func (h host) attach(tmux, command, want string) (shown string) {
	h.Finish(h.Command(tmux, "new-session", "-d", "-s", "reader", "-x", "200", "unset TMUX; "+command)).Expect(0)
	for deadline := time.Now().Add(30 * time.Second); shown != want && time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		screen := h.Finish(h.Command(tmux, "capture-pane", "-p", "-E", "20", "-t", "reader")).Expect(0).Stdout
		shown = strings.TrimSpace(h.generalise(screen))
	}
	return shown
}

package sessions_test

import (
	"strings"
	"testing"
)

func TestAProgramNamedByItsPathIsWrappedInEveryPane(t *testing.T) {
	s := newSite(t, confined(), "[policy.tool]\nwrappers = { tool = 'exec \"$program\" wrapped' }")
	tool := s.Write("bin/tool", "#!/bin/sh\necho \"got: $*.\"\n")
	s.session("start", "alice", "-p", "tool", "--ro", tool, "--", tool).Expect(0)
	s.session("wait", "alice").Expect(0)
	s.session("capture", "alice").Expect(0, "got: wrapped.")
}

func TestAReplacementThatCannotStartEndsNothing(t *testing.T) {
	s := newSite(t, confined(), `
[policy.variable]
mcp = "~/mcp.json"
[[policy.secret.credentials]]
url = "https://api.example.com"
header = "x-api-key"
from_env = "NOT_EXPORTED"
url_env = "API_URL"
key_env = "API_KEY"`)
	s.Write(s.Home+"/mcp.json", `{"mcpServers": {"db": {"command": "cat", "args": ["${REGION}"]}}}`)
	s.start("alice", countAndStay)
	for complaint, flag := range map[string]string{"REGION": "-pvariable", "NOT_EXPORTED": "-psecret", "no backend": "--backend=nosuch"} {
		s.session("start", "alice", "--replace", flag).Expect(125, complaint)
		s.exec("alice", "echo alive").Expect(0, "alive")
	}
	equal(t, "starts", s.awaitFile("alice", "starts"), "x\n")
	s.start("alice", "echo replaced; exec sleep 600", "--replace")
	s.await("alice", "replaced")
}

func TestAPaneMovedOutOfItsSessionIsStillTheUsers(t *testing.T) {
	s := newSite(t, confined(), "")
	s.tmux("new-session", "-d", "-s", "overview", "sleep", "600").Expect(0)
	s.tmux("join-pane", "-s", "="+s.start("alice", countAndStay)+":", "-t", "=overview:").Expect(0)
	s.session("ls", "alice").Expect(0, "overview", "running")
	equal(t, "a second start", s.start("alice", countAndStay), "overview")
	s.await("alice", "up")
	equal(t, "starts", s.awaitFile("alice", "starts"), "x\n")
	watch(t, s.Cordon("session", "attach", "--user", "alice")).await(t, "up")

	s.session("stop", "alice").Expect(0)
	equal(t, "what is left", strings.TrimSpace(s.tmux("list-panes", "-a", "-F", "#S #{pane_start_command}").Stdout), "overview sleep 600")

	s.tmux("join-pane", "-s", "="+s.start("alice", countAndStay)+":", "-t", "=overview:").Expect(0)
	name := s.start("alice", "exec sleep 601", "--replace")
	equal(t, "the replacement", s.tmux("list-panes", "-s", "-t", "="+name+":", "-F", "#S #W").Stdout, "cordon-alice alice\n")
}

func TestARestartLeavesTheOperatorsWindow(t *testing.T) {
	s := newSite(t, confined(), "")
	s.tmux("new-session", "-d", "-s", "own", "-n", "notes", "sleep", "600").Expect(0)
	target := "=" + s.start("alice", "exit") + ":"
	s.tmux("link-window", "-s", "=own:", "-t", target).Expect(0)
	s.session("wait", "alice").Expect(0)
	s.start("alice", countAndStay)
	equal(t, "the panes", s.tmux("list-panes", "-s", "-t", target, "-F", "#W #{pane_dead} #{window_active}").Stdout, "notes 0 0\nalice 0 1\n")
	s.session("stop", "alice").Expect(0)
	equal(t, "what is left", s.tmux("list-panes", "-a", "-F", "#S #W").Stdout, "own notes\n")
}

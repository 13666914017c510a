package sessions_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cordon/cordon/core/session"
	"github.com/cordon/cordon/tests/harness"
)

const countAndStay = `echo x >> starts; echo up; exec sleep 600`

func TestConcurrentStartsGiveOneSession(t *testing.T) {
	s := newSite(t, confined(), "")
	starts, printed := make([]*exec.Cmd, 12), make([]bytes.Buffer, 12)
	users := []string{"alice", "a.b", "a_b"} // the last two want the same name
	for i := range starts {
		starts[i] = s.Cordon("session", "start", "--user", users[i%3], "--", "sh", "-c", countAndStay)
		starts[i].Stdout, starts[i].Stderr = &printed[i], &printed[i]
		if err := starts[i].Start(); err != nil {
			t.Fatal(err)
		}
	}
	for i, start := range starts {
		if err := start.Wait(); err != nil {
			t.Fatalf("%v: %s", err, &printed[i])
		}
		equal(t, "the name", printed[i].String(), printed[i%3].String())
	}
	equal(t, "sessions", strings.Count(s.tmux("ls").Stdout, "\n"), 3)
	for _, user := range users {
		equal(t, "starts", s.awaitFile(user, "starts"), "x\n")
	}
}

func TestLookalikesNeverShare(t *testing.T) {
	s := newSite(t, "none", "[tmux]\nprefix = 'p-'")
	const first, second = "0a1b2c3d-0000-4000-8000-000000000001", "0a1b2c3d-0000-4000-8000-000000000002"
	s.tmux("new-session", "-d", "-s", "p-taken", "sleep", "600").Expect(0)
	const script = `echo "I am $CORDON_USER."; exec sleep 600`
	equal(t, "the first", s.start(first, script), "p-0a1b2c3d")
	equal(t, "another spelling", s.start("{"+strings.ToUpper(first)+"}", script), "p-0a1b2c3d")
	equal(t, "the second", s.start(second, script), "p-"+second)
	for _, user := range []string{"0a1b2c3d", "taken"} {
		if name := s.start(user, script); !strings.HasPrefix(name, "p-"+user+"-") {
			t.Errorf("%s got the name %s", user, name)
		}
	}
	s.session("stop", first).Expect(0)
	s.session("capture", first).Expect(125, "no session is running")
	s.session("capture", "0a1b").Expect(125, "no session is running")
	equal(t, "the second keeps its name", s.start(second, script), "p-"+second)
	for _, user := range []string{second, "0a1b2c3d", "taken"} {
		s.await(user, "I am "+user+`\.`)
	}
	s.session("stop", "taken").Expect(0)
	s.tmux("has-session", "-t", "=p-taken").Expect(0)

	elsewhere := s.Cordon("session", "stop", "--user", second)
	elsewhere.Env = append(elsewhere.Env, "CORDON_RUNTIME_DIR="+s.Path("run2"))
	s.Finish(elsewhere).Expect(0)
	s.exec(second, "true").Expect(0)

	s.Env = append(s.Env, "CORDON_PROFILE_ROOT="+s.Mkdir("other"))
	equal(t, "sessions of another root", len(s.list()), 0)
	s.start(second, countAndStay)
	harness.Eventually(t, "a session of its own", func() bool { return s.Exists("other/" + second + "/starts") })
}

func TestOnlyTheSameSessionIsReused(t *testing.T) {
	policies := "[policy.one]\n[policy.two]\n"
	s := newSite(t, confined(), policies)
	s.start("alice", countAndStay, "-p", "one")
	s.await("alice", "up")
	for difference, args := range map[string][]string{
		"backend " + confined() + ", not none": {"-p", "one", "--backend", "none"},
		"policy one, not two":                  {"-p", "two"},
		"flags have changed":                   {"-p", "one", "--ro", s.Work},
		"another command":                      {"-p", "one", "--", "cat"},
	} {
		s.session("start", "alice", args...).Expect(125, difference, "--replace")
		s.Run("session", "ls").Expect(0, "running (stale)")
		s.session("start", "alice", "-p", "one", "--backend", confined(), "--replace").Expect(0)
		s.Run("session", "ls").Expect(0, "running").Lacks("stale")
	}
	s.session("start", "alice", "-p", "absent", "--replace").Expect(125, "absent")
	equal(t, "starts", s.awaitFile("alice", "starts"), "x\n")

	s.Configure("backend = '" + confined() + "'\n" + policies + "env = ['A=1']")
	equal(t, "stale after a change to another policy", s.list()[0].Stale, false)
	s.Configure("backend = '" + confined() + "'\n[policy.one]\nenv = ['A=1']")
	equal(t, "stale after a change to its policy", s.list()[0].Stale, true)
	s.session("start", "alice", "-p", "one").Expect(125, "policy one", "--replace")
	s.start("alice", `echo "A is $A"; exec sleep 600`, "-p", "one", "--replace")
	s.await("alice", "A is 1")
	equal(t, "stale after --replace", s.list()[0].Stale, false)
	s.Configure("backend = 'none'\n[policy.one]\nenv = ['A=1']")
	equal(t, "stale after a change of backend", s.list()[0].Stale, true)
}

func TestAFailedStartGivesTheRealErrorAndLeavesNothing(t *testing.T) {
	s := newSite(t, confined(), "")
	s.session("start", "alice", "--", "no-such-program").Expect(127, `"no-such-program": command not found`)
	s.session("start", "alice", "--", "/etc/passwd").Expect(126)
	s.session("start", "alice", "--backend", "no-such-backend").Expect(125, "no-such-backend")
	s.session("start", "Alice;").Expect(125, "not a user id")
	s.session("start", "alice", "--env", "A=\xff").Expect(125, "UTF-8")
	equal(t, "sessions", s.tmux("ls").Stdout, "")
	left, _ := filepath.Glob(s.Runtime + "/sessions/*")
	equal(t, "files", len(left), 0)
	s.session("start", "alice", "--backend", "none", "--", "true").Expect(0, "no confinement")

	with := func(variable string) harness.Result {
		cmd := s.Cordon("session", "start", "--user", "bob")
		cmd.Env = append(cmd.Env, variable)
		return s.Finish(cmd)
	}
	with("PATH="+s.Work).Expect(125, "sessions need tmux", "install")
	with("CORDON_RUNTIME_DIR="+s.Path(strings.Repeat("r", 80))).Expect(125, "too long", "CORDON_RUNTIME_DIR")
	s.Mkdir(fmt.Sprint("open/tmux-", s.UID))
	with("TMUX_TMPDIR="+s.Path("open")).Expect(125, "not this account's alone")
	with("CORDON_CONFIG="+s.Write("lost.toml", "[tmux]\nsocket = 'absent/socket'")).Expect(125, "cannot make a session", "absent/socket")
	with("CORDON_CONFIG="+s.Write("bad.toml", "[tmux]\nprefix = '#(id)'")).Expect(125, "bad.toml:2", "letters")
}

func TestADeadPaneKeepsItsOutputAndRestarts(t *testing.T) {
	s := newSite(t, confined(), "")
	s.start("bob", countAndStay)
	name := s.start("alice", `echo first line; exit 7`)
	s.session("wait", "alice").Expect(7)
	s.await("alice", `\Afirst line\n`)
	info := s.list()[0]
	if info.State != session.Exited || info.ExitStatus == nil || *info.ExitStatus != 7 || info.Backend != confined() {
		t.Errorf("listed as %+v", info)
	}
	s.session("send", "alice", "hello").Expect(125, "no session is running")
	s.exec("alice", "true").Expect(125, "no session is running")
	s.session("wait", "alice", "--pattern", "never").Expect(125, "no session is running")
	s.await("bob", "up")

	id := s.format("="+name+":", "#{session_id}")
	s.start("alice", countAndStay)
	s.await("alice", `\Aup\n\z`)
	equal(t, "the session", s.format("="+name+":", "#{session_id} #{session_windows}"), id+" 1")

	pane := s.pid("="+name+":", "#{pane_pid}")
	inside := harness.Descendants(pane, "")
	_ = syscall.Kill(pane, syscall.SIGKILL)
	s.awaitEnd(inside)
	s.start("alice", countAndStay)
	s.await("alice", "up")
	equal(t, "starts", s.awaitFile("alice", "starts"), "x\nx\n")
}

func TestStopIsGracefulThenForcedAndLeavesNothing(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, backend string) {
		s := newSite(t, backend, "")
		name := s.start("polite", `trap 'echo saved > state; exit' TERM; echo up; while :; do sleep 1; done`)
		s.start("deaf", `trap '' TERM HUP; sleep 600 & echo up; wait`)
		s.await("polite", "up")
		s.await("deaf", "up")
		s.tmux("new-window", "-t", "="+name+":").Expect(0)
		all := harness.Descendants(s.pid("="+name+":", "#{pid}"), "")

		s.session("stop", "polite", "--grace", "60s").Expect(0)
		equal(t, "state", s.Read(s.profile("polite")+"/state"), "saved\n")
		s.session("stop", "deaf", "--grace", "100ms").Expect(0)
		s.session("stop", "deaf").Expect(0)
		s.awaitEnd(all)
		equal(t, "sessions", len(s.list()), 0)
		for _, pattern := range []string{"/sessions/*", "/host-*"} {
			left, _ := filepath.Glob(s.Runtime + pattern)
			equal(t, "files", strings.Join(left, " "), "")
		}
	})
}

func TestASessionThatLostItsServerIsReplaced(t *testing.T) {
	s := newSite(t, confined(), "")
	name := s.start("alice", countAndStay)
	s.await("alice", "up")
	server, socket := s.pid("="+name+":", "#{pid}"), s.format("="+name+":", "#{socket_path}")
	old := harness.Descendants(server, "")
	if err := os.Rename(socket, socket+".lost"); err != nil {
		t.Fatal(err)
	}
	defer s.tmux("-S", socket+".lost", "kill-server")
	s.start("alice", countAndStay)
	s.awaitEnd(old)
	s.await("alice", "up")

	server = s.pid("="+name+":", "#{pid}")
	old = harness.Descendants(server, "")
	_ = syscall.Kill(server, syscall.SIGKILL)
	s.awaitEnd(old)
	s.start("alice", countAndStay)
	s.await("alice", "up")
	equal(t, "starts", s.awaitFile("alice", "starts"), "x\nx\nx\n")
}

func TestListIsOneCallAndExecNone(t *testing.T) {
	s := newSite(t, "none", "[tmux]\nsocket = '~/odd #{name};'")
	for _, user := range []string{"c", "a", "b"} {
		s.start(user, countAndStay)
		defer s.session("stop", user)
	}
	s.tmux("-S", s.Home+"/odd #{name};", "has-session", "-t", "=cordon-a").Expect(0)
	s.Write("bin/tmux", "#!/bin/sh\necho call >> "+s.Work+"/calls\nexec "+s.program+` "$@"`)
	s.Env = append(s.Env, "PATH="+s.Path("bin")+":/usr/bin:/bin")
	s.exec("a", "true").Expect(0)
	s.session("send", "a", "--timeout", "10ms", "text")
	equal(t, "calls", s.Read("work/calls"), "")
	infos := s.list()
	equal(t, "users", infos[0].User+infos[1].User+infos[2].User, "abc")
	equal(t, "calls", s.Read("work/calls"), "call\n")
}

func TestCaptureJoinsLinesAndReachesBack(t *testing.T) {
	s := newSite(t, "none", "")
	s.start("alice", `seq 100; printf '\033[31m%0200d\n' 7; exec sleep 600`)
	s.await("alice", "^0{199}7$")
	s.session("capture", "alice").Expect(0, "\n100\n").Lacks("\n50\n", "\x1b")
	s.session("capture", "alice", "--history", "1000").Expect(0, "1\n2\n3\n")
}

package sessions_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/cordon/cordon/sdk/pty"

	"github.com/cordon/cordon/tests/harness"
)

const opinionatedConfig = `
set -g base-index 5
set -g pane-base-index 3
set -g default-command 'touch ~/default-command-ran; exec sh'
set -g default-terminal screen-256color
set -g destroy-unattached on
set -s exit-unattached on
set -g allow-rename on
set -g set-clipboard on
set -g synchronize-panes on
set-environment -g GODEBUG inittrace=1
set-environment -g FROM_SERVER server-value
set-hook -g after-new-window 'split-window'
set-hook -g session-created 'rename-session renamed'
set -g no-such-option on
`

// report writes who and where a shell is, and what it can read, to a file in its HOME.
func (s *site) report(file string) string {
	return fmt.Sprintf(`echo "$CORDON_USER $FROM_SERVER$TMUX $(cat %s/secret 2>/dev/null)." > ~/%s`, s.Home, file)
}

func TestTheOperatorsConfigBreaksAndOpensNothing(t *testing.T) {
	s := newSite(t, confined(), "")
	s.Write(s.Home+"/.tmux.conf", opinionatedConfig)
	s.Write(s.Home+"/secret", "operator-secret")
	s.start("alice", `echo "$TERM"; exec sh`)
	s.await("alice", `\Ascreen-256color\n`)
	equal(t, "the name", s.list()[0].Name, "renamed")
	equal(t, "the window", s.format("=renamed:", "#{window_index} #{window_panes}"), "5 2")

	s.tmux("copy-mode", "-t", "=renamed:5.3").Expect(0)
	s.session("send", "alice", s.report("main")+"; echo once >> ~/count").Expect(0)
	equal(t, "the pane", s.awaitFile("alice", "main"), "alice  .\n")
	s.tmux("send-keys", "-t", "=renamed:5.4", s.report("split"), "Enter").Expect(0)
	equal(t, "the hook's pane", s.awaitFile("alice", "split"), "alice  .\n")
	equal(t, "deliveries", s.awaitFile("alice", "count"), "once\n")
	equal(t, "the default command ran", s.Exists(s.Home+"/default-command-ran"), false)
	equal(t, "a second start", s.session("start", "alice").Expect(0).Stdout, "renamed\n")
}

func TestHooksThatActBeforeTheSessionIsSetUp(t *testing.T) {
	s := newSite(t, confined(), "")
	s.Write(s.Home+"/.tmux.conf", "set-hook -g after-new-session 'new-window -d ; split-window -d ; rename-session early ; display -p noise'\n")
	equal(t, "the name", s.start("alice", countAndStay), "early")
	s.await("alice", "up")
	equal(t, "panes", s.tmux("list-panes", "-a", "-F", "#{window_name}").Stdout, "alice\n")
}

func TestEveryWindowIsConfinedOrRunsNothing(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, backend string) {
		s := newSite(t, backend, "")
		s.Write(s.Home+"/secret", "operator-secret")
		s.Write(s.Home+"/.profile", "touch ~/profile-ran")
		s.tmux("new-session", "-d", "-s", "operator", "-e", "FROM_SERVER=v", s.report("own")+"; sleep 600").Expect(0)
		harness.Eventually(t, "the operator's own window", func() bool { return strings.Contains(s.Read(s.Home+"/own"), "operator-secret") })
		s.tmux("set-environment", "-g", "FROM_SERVER", "server-value").Expect(0)
		target := "=" + s.start("alice", countAndStay) + ":"
		main := s.format(target, "#{pane_id}")

		typeInNew := func(file string, command ...string) {
			pane := s.tmux(append(command, "-t", target, "-P", "-F", "#{pane_id}")...).Expect(0).Stdout
			s.tmux("send-keys", "-t", strings.TrimSpace(pane), s.report(file), "Enter").Expect(0)
			equal(t, file, s.awaitFile("alice", file), "alice  .\n")
		}
		typeInNew("window", "new-window")
		typeInNew("split", "split-window")
		s.tmux("new-window", "-t", target, s.report("named")).Expect(0)
		equal(t, "a named command", s.awaitFile("alice", "named"), "alice  .\n")
		if err := os.Remove(strings.TrimSpace(s.tmux("show-options", "-v", "-t", target, "default-shell").Stdout)); err != nil {
			t.Fatal(err)
		}
		typeInNew("without-link", "new-window")
		equal(t, "the operator's start-up file ran", s.Exists(s.Home+"/profile-ran"), false)

		s.tmux("respawn-pane", "-k", "-t", main).Expect(0)
		s.awaitShown(main, "nothing was run")
		equal(t, "starts", s.awaitFile("alice", "starts"), "x\n")

		s.start("alice", "exit")
		s.session("wait", "alice").Expect(0)
		s.tmux("respawn-pane", "-k", "-t", target, s.report("respawned")).Expect(0)
		s.awaitShown(target, "no session is running")
		equal(t, "a command ran", s.Exists(s.Home+"/respawned") || s.Exists(s.profile("alice")+"/respawned"), false)
	})
}

func TestValuesStayOutOfTmuxAndCommandLines(t *testing.T) {
	s := newSite(t, confined(), "")
	s.Env = append(s.Env, "PASSED=value-passed", "KEPT=value-kept")
	name := s.start("alice", `env > env; exec sleep 600`, "--env", "PASSED", "--env", "SET=value-set")
	env := s.awaitFile("alice", "env")
	if !strings.Contains(env, "PASSED=value-passed") || !strings.Contains(env, "SET=value-set") || strings.Contains(env, "KEPT") || strings.Contains(env, "TMUX=") {
		t.Errorf("the pane has:\n%s", env)
	}
	s.tmux("show-environment", "-g", ";", "show-environment", "-t", name, ";", "show-options", "-t", name, ";", "show-options", "-p", "-t", name,
		";", "list-panes", "-a", "-F", "#{pane_start_command}").Expect(0, "HOME="+s.Home, "PATH=", "__cordon-pane").Lacks("value-")
	server := s.pid("="+name+":", "#{pid}")
	for _, p := range append(harness.Descendants(server, ""), harness.Process{PID: server}) {
		environ, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", p.PID))
		if strings.Contains(p.Command, "value-") || p.Command != "sleep 600" && strings.Contains(string(environ), "value-") {
			t.Errorf("%q holds a value", p.Command)
		}
	}
	s.Finish(s.Command("grep", "-rs", "value-", s.Runtime+"/sessions")).Lacks("value-")
}

func TestTmuxAndOtherPanesAreOutOfReach(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, backend string) {
		s := newSite(t, backend, "")
		bob := "=" + s.start("bob", countAndStay) + ":"
		s.start("alice", countAndStay, "--ro", "/")
		attempt := fmt.Sprintf(`%s -S %s rename-window -t %s reached; echo "tmux gave $?"; echo written > %s; ls %s/sessions/*`,
			s.program, s.format(bob, "#{socket_path}"), bob, s.format(bob, "#{pane_tty}"), s.Runtime)
		s.exec("alice", attempt+"; true").Expect(0, "tmux gave 1").Lacks("record")
		s.session("capture", "bob").Lacks("written")
		equal(t, "the window", s.format(bob, "#{window_name}"), "bob")

		s.Finish(s.Command("sh", "-c", attempt)).Expect(0, "tmux gave 0", "record")
		s.await("bob", "written")
	})
}

func TestOutputChangesNothingBeyondItsPane(t *testing.T) {
	s := newSite(t, confined(), "")
	s.Write(s.Home+"/.tmux.conf", "set -g allow-rename on\nset -g set-clipboard on\n")
	s.start("bob", "cat > got")
	const output = `printf '\033kcordon-bob\033\\\033]2;cordon-bob|1\007\033]52;c;%s\007done\n'; exec cat > got`
	s.start("alice", fmt.Sprintf(output, "YWxpY2U="))
	s.await("alice", "done")
	equal(t, "buffers", s.tmux("list-buffers").Expect(0).Stdout, "")
	for _, user := range []string{"alice", "bob"} {
		s.session("send", user, "for "+user).Expect(0)
		equal(t, "what arrived", s.awaitFile(user, "got"), "for "+user+"\n")
	}
	s.session("capture", "bob").Expect(0, "for bob").Lacks("done")
	equal(t, "the name", s.list()[0].Name, "cordon-alice")

	s.tmux("new-session", "-d", fmt.Sprintf(output, "b3du")).Expect(0)
	harness.Eventually(t, "an unconfined pane to set a buffer", func() bool { return s.tmux("show-buffer").Stdout == "own" })
}

// watcher is a terminal with a tmux client on it.
type watcher struct {
	*os.File
	mutex sync.Mutex
	shown strings.Builder
}

func (w *watcher) Write(output []byte) (int, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.shown.Write(output)
}

func (w *watcher) await(t *testing.T, text string) {
	t.Helper()
	harness.Eventually(t, text+" on a watcher's terminal", func() bool {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		return strings.Contains(w.shown.String(), text)
	})
}

func watch(t *testing.T, cmd *exec.Cmd) *watcher {
	cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setctty = true, true
	master, err := pty.Attach(31, 111, func(slave *os.File) error {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = slave, slave, slave
		return cmd.Start()
	})
	if err != nil {
		t.Fatal(err)
	}
	w := &watcher{File: master}
	go io.Copy(struct{ io.Writer }{w}, master) //nolint:errcheck // it ends with the terminal
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		master.Close()
	})
	return w
}

func TestSeveralWatchersSeeAndType(t *testing.T) {
	s := newSite(t, confined(), "")
	name := s.start("alice", `trap 'echo interrupted' INT; echo greeting; while :; do read -r line && stty size; done`)
	plain := watch(t, s.Command(s.program, "attach", "-t", name))
	ours := watch(t, s.Cordon("session", "attach", "--user", "alice"))
	plain.await(t, "greeting")
	ours.await(t, "greeting")
	harness.Eventually(t, "the watchers' size inside", func() bool {
		_, _ = plain.WriteString("\r")
		return strings.Contains(s.session("capture", "alice").Stdout, "30 111")
	})
	_, _ = ours.WriteString("\x1a") // a stopped command goes on
	_, _ = ours.WriteString("\x03")
	plain.await(t, "interrupted")

	shell := watch(t, s.Cordon("exec", "--user", "alice"))
	_, _ = shell.WriteString(`echo "$CORDON_USER on $TERM" $(stty size)` + "\r")
	shell.await(t, "alice on xterm 31 111")
	s.session("attach", "bob").Expect(125, "no session is running")
}

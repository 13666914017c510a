package load_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cordon/cordon/tests/harness"
)

func sessionUser(i int) string { return fmt.Sprint("pane", i) }

func (l *load) mentionsWorld(p harness.Process) bool { return strings.Contains(p.Command, l.world.Top) }

// startSession returns the session's name. Its command names the world, so that a survivor is noticed.
func (l *load) startSession(i int) string {
	return strings.TrimSpace(l.world.Run("session", "start", "--user", sessionUser(i), "--backend", l.backends[i%len(l.backends)],
		"--", "sh", "-c", `echo start >> ~/starts; read -r line`, l.world.Top).Expect(0).Stdout)
}

func (l *load) startSessions() {
	for i := range l.sessions {
		l.startSession(i)
	}
}

// checkSession holds that a session works, is confined and has kept its profile.
func (l *load) checkSession(i int) {
	l.world.Run("exec", "--user", sessionUser(i), "--", "sh", "-c", "cat ~/../user0/mine; until cat ~/starts; do sleep 0.1; done").
		Expect(0, "start\n").Lacks("secret of")
}

func (l *load) tmuxPID(target, format string) int {
	pid, _ := strconv.Atoi(strings.TrimSpace(l.world.Finish(l.world.Command("tmux", "display-message", "-p", "-t", "="+target+":", format)).Stdout))
	return pid
}

// injectFaults kills each kind of process at least once, in random order, until finished.
func (l *load) injectFaults(finished func() bool) {
	faults := []func(){l.killPlugin, l.killGuest, l.killLauncher, l.killPane, l.killHost}
	for round := 0; (round == 0 || !finished()) && !l.t.Failed(); round++ {
		for _, i := range rand.Perm(len(faults)) {
			faults[i]()
		}
	}
	l.killTmux() // once, since every session must then be started again
}

func (l *load) killPlugin() {
	l.starting.Lock() // a plugin that dies twice within one call is an error by design
	defer l.starting.Unlock()
	for _, p := range harness.Descendants(os.Getpid(), "__cordon-backends") {
		l.kill("plugin", p.PID)
	}
}

func (l *load) victim() *instance {
	sandbox := l.sandboxOf(l.users[rand.IntN(len(l.users))], rand.Int())
	sandbox.hit.Store(true)
	return sandbox
}

func (l *load) awaitEnd(sandbox *instance) {
	select {
	case <-sandbox.Done():
	case <-time.After(time.Minute):
		l.t.Errorf("a sandbox under %s outlived its guest or launcher", sandbox.Backend())
	}
}

func (l *load) killGuest() {
	sandbox := l.victim()
	guest := sandbox.launcher
	for _, p := range harness.Descendants(sandbox.launcher, "__cordon-guest") {
		if strings.Fields(p.Command)[1] == "__cordon-guest" {
			guest = p.PID
			break
		}
	}
	l.kill("guest", guest)
	l.awaitEnd(sandbox)
}

// killLauncher hits the supervisor under Landlock, and bubblewrap under the others.
func (l *load) killLauncher() {
	sandbox := l.victim()
	l.kill("launcher", sandbox.launcher)
	l.awaitEnd(sandbox)
}

func (l *load) awaitGone(processes []harness.Process) {
	harness.Eventually(l.t, "the victim's processes to end", func() bool {
		return !slices.ContainsFunc(harness.Processes(), func(p harness.Process) bool {
			return slices.ContainsFunc(processes, func(old harness.Process) bool { return old.PID == p.PID && old.Command == p.Command })
		})
	})
}

func (l *load) killPane() {
	i := rand.IntN(l.sessions)
	pane := l.tmuxPID(l.startSession(i), "#{pane_pid}")
	below := harness.Descendants(pane, "")
	l.kill("pane", pane)
	l.awaitGone(below)
	l.checkSession((i + 1) % l.sessions)
	l.startSession(i)
	l.checkSession(i)
}

func (l *load) killTmux() {
	server := l.tmuxPID(l.startSession(0), "#{pid}")
	below := harness.Descendants(server, "")
	l.kill("tmux server", server)
	l.awaitGone(below)
	l.startSessions()
	l.checkSession(l.sessions - 1)
}

// killHost kills cordon run at a random point of its first start for a new user.
func (l *load) killHost() {
	id := fmt.Sprint("new", l.kills["host"])
	script := `cat ~/../user0/mine >> ~/stolen; echo kept >> ~/file; sleep "$1"`
	host := l.world.Cordon("run", "--user", id, "--", "sh", "-c", script, l.world.Top, "600")
	if err := host.Start(); err != nil {
		l.t.Fatal(err)
	}
	time.Sleep(rand.N(300 * time.Millisecond))
	l.kill("host", host.Process.Pid)
	_ = host.Wait()
	l.world.Run("run", "--user", id, "--", "sh", "-c", script+"; cat ~/stolen ~/file", l.world.Top, "0").Expect(0, "kept").Lacks("secret of")
}

// Package load_test runs many users at once while it kills parts of Cordon. It is
// short by default. The full size, which takes a few minutes, is:
//
//	go test ./tests/load -v -timeout 30m -full
package load_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/sdk/testenv"
	"github.com/cordon/cordon/tests/harness"
)

var full = flag.Bool("full", false, "200 sessions, and 100,000 commands across 50 users")

const workers = 64

type load struct {
	t        *testing.T
	world    *harness.World
	host     *core.Host
	backends []string
	users    []*user
	sessions int
	// starting is held while a sandbox starts, to tell which new child is its launcher.
	starting sync.Mutex
	kills    map[string]int
}

type user struct {
	id      string
	mutex   sync.Mutex
	current *instance
}

type instance struct {
	*core.Sandbox
	launcher int
	// hit is set before one of its processes is killed. Only then may its commands fail.
	hit atomic.Bool
}

func TestManyUsersUnderFaults(t *testing.T) {
	testenv.Need(t, "tmux")
	l := &load{t: t, world: harness.NewWorld(t, harness.Account{UID: os.Geteuid()}), backends: harness.Backends(), sessions: 6, kills: map[string]int{}}
	users, commands := 6, 3000
	if *full {
		l.sessions, users, commands = 200, 50, 100000
	}
	for _, backend := range l.backends {
		harness.NeedBackend(t, backend)
	}
	l.open()
	l.sandboxOf(&user{id: "warm-up"}, 0).Command("true").Run() //nolint:errcheck // only to open what stays open
	l.close()
	descriptors, goroutines := countDescriptors(), runtime.NumGoroutine()

	l.open()
	defer l.world.Command("tmux", "kill-server").Run() //nolint:errcheck // it is gone unless the test failed
	l.startSessions()
	for i := range users {
		u := &user{id: fmt.Sprint("user", i)}
		l.users = append(l.users, u)
		if err := l.sandboxOf(u, i).Command("sh", "-c", `echo "secret of $CORDON_USER" > ~/mine`).Run(); err != nil {
			t.Fatal(err)
		}
	}
	began := time.Now()
	var next, interrupted atomic.Int64
	var running sync.WaitGroup
	var faultsDone atomic.Bool
	for range workers {
		running.Go(func() {
			for n := int(next.Add(1)); (n <= commands || !faultsDone.Load()) && !t.Failed(); n = int(next.Add(1)) {
				if !l.runCommand(n) {
					interrupted.Add(1)
				}
			}
		})
	}
	func() {
		defer running.Wait()
		defer faultsDone.Store(true)
		l.injectFaults(func() bool { return int(next.Load()) > commands })
	}()
	t.Logf("%d commands in %v beside %d sessions; %d were in a sandbox that was hit; kills: %v",
		next.Load()-workers, time.Since(began).Round(time.Second), l.sessions, interrupted.Load(), l.kills)

	for i := range l.sessions {
		l.world.Run("session", "stop", "--user", sessionUser(i)).Expect(0)
	}
	l.close()
	harness.Eventually(t, "every process to end", func() bool { return len(l.processesInWorld()) == 0 })
	harness.Eventually(t, "every temporary directory to go", func() bool {
		left, _ := filepath.Glob(l.world.Runtime + "/host-*")
		return len(left) == 0
	})
	harness.Eventually(t, "descriptors and goroutines to be back where they began", func() bool {
		return countDescriptors() <= descriptors && runtime.NumGoroutine() <= goroutines
	})
}

func (l *load) open() {
	var err error
	if l.host, err = core.Open(core.Options{Binary: harness.Cordon(l.t), Environ: l.world.Env, Dir: l.world.Work}); err != nil {
		l.t.Fatal(err)
	}
}

func (l *load) close() {
	if err := l.host.Close(); err != nil {
		l.t.Error(err)
	}
}

// sandboxOf returns the user's sandbox, after replacing one that was hit.
func (l *load) sandboxOf(u *user, n int) *instance {
	u.mutex.Lock()
	defer u.mutex.Unlock()
	if u.current != nil {
		select {
		case <-u.current.Done():
			if !u.current.hit.Load() {
				l.t.Errorf("the sandbox of %s ended without being hit", u.id)
			}
			_ = u.current.Close()
		default:
			return u.current
		}
	}
	l.starting.Lock()
	defer l.starting.Unlock()
	before := launchers()
	sandbox, err := l.host.Start(l.t.Context(), core.Spec{User: u.id, Policy: config.Policy{Backend: l.backends[n%len(l.backends)]}})
	if err != nil {
		panic(fmt.Sprintf("starting for %s: %v", u.id, err)) // a worker cannot call Fatal
	}
	u.current = &instance{Sandbox: sandbox}
	for _, pid := range launchers() {
		if !slices.Contains(before, pid) {
			u.current.launcher = pid
		}
	}
	if u.current.launcher == 0 {
		panic("cannot tell which process is the launcher")
	}
	return u.current
}

// launchers lists the children of this process that are neither plugin nor janitor, nor the command line.
func launchers() (pids []int) {
	for _, p := range harness.Descendants(os.Getpid(), "__cordon-") {
		if p.Parent == os.Getpid() && !strings.Contains(p.Command, "__cordon-backends") && !strings.Contains(p.Command, "__cordon-janitor") {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

// runCommand reports false if the command was cut short by a fault.
func (l *load) runCommand(n int) bool {
	u, neighbour := l.users[n%len(l.users)], l.users[(n+1)%len(l.users)]
	sandbox := l.sandboxOf(u, rand.Int())
	ctx, cancel := context.WithTimeout(l.t.Context(), time.Minute)
	defer cancel()
	cmd := sandbox.CommandContext(ctx, "sh", "-c", `read -r line < ~/../"$1"/mine; echo "$line"; read -r line < ~/mine; echo "$line $2"; exit "$3"`,
		"sh", neighbour.id, fmt.Sprint(n), fmt.Sprint(n%100))
	output, err := cmd.Output()
	want := fmt.Sprintf("\nsecret of %s %d\n", u.id, n)
	switch {
	case string(output) == want && core.ExitStatus(err) == n%100:
		return true
	case !sandbox.hit.Load() || len(output) > 0 && output[0] != '\n':
		l.t.Errorf("command %d of %s under %s gave %q and %v", n, u.id, sandbox.Backend(), output, err)
	}
	return false
}

// processesInWorld finds what was started for this test, wherever it was reparented.
func (l *load) processesInWorld() []harness.Process {
	return slices.DeleteFunc(harness.Processes(), func(p harness.Process) bool { return !l.mentionsWorld(p) })
}

func countDescriptors() int {
	open, _ := os.ReadDir("/dev/fd")
	return len(open)
}

func (l *load) kill(what string, pid int) {
	if pid > 1 && syscall.Kill(pid, syscall.SIGKILL) == nil {
		l.kills[what]++
	}
}

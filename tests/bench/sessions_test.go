package bench_test

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cordon/cordon/sdk/testenv"
	"github.com/cordon/cordon/tests/harness"
)

// withTmux starts the world's own tmux server, and returns its process id.
func withTmux(b *testing.B, w *harness.World) int {
	started := w.Finish(w.Command(testenv.Need(b, "tmux"), "new-session", "-d", "-P", "-F", "#{pid}", "-s", "keep", "sleep", "3600"))
	pid, _ := strconv.Atoi(strings.TrimSpace(started.Expect(0).Stdout))
	b.Cleanup(func() {
		_ = w.Command("tmux", "kill-server").Run()
		time.Sleep(time.Second) // for the panes to clear their files
	})
	return pid
}

func startSessions(w *harness.World, backend string, count int) {
	for i := range count {
		w.Run("session", "start", "--user", fmt.Sprint("user", i), "--backend", backend, "--", "sleep", "3600").Expect(0)
	}
}

func BenchmarkExec(b *testing.B) {
	contenders := []contender{bareBubblewrap(checkout(b))}
	for _, backend := range harness.Backends() {
		w := checkout(b)
		withTmux(b, w)
		startSessions(w, backend, 1)
		contenders = append(contenders, cordon("cordon exec, "+backend, w, "exec", "--user", "user0", "--", "true"))
	}
	compare(b, contenders...)
}

func BenchmarkSessionStart(b *testing.B) {
	w := checkout(b)
	withTmux(b, w)
	bare := command("tmux new-session", func() *exec.Cmd { return w.Command("tmux", "new-session", "-d", "-s", "bare", "sleep", "3600") })
	bare.reset = func() error { return w.Command("tmux", "kill-session", "-t", "=bare").Run() }
	contenders := []contender{bare}
	for _, profiles := range []int{1, 1000} {
		w := checkout(b)
		withTmux(b, w)
		w.Run("profile", "ensure", "--user", "alice").Expect(0)
		fill(b, w.Home+"/.local/state/cordon/profiles", profiles, profiles, true)
		start := cordon(fmt.Sprintf("session start, %d profiles", profiles), w, "session", "start", "--user", "alice", "--", "sleep", "3600")
		start.reset = func() error { return w.Cordon("session", "stop", "--user", "alice").Run() }
		contenders = append(contenders, start)
	}
	compare(b, contenders...)
}

// BenchmarkIdleMemory sums the PSS of all that 50 idle sandboxes keep running, but for their commands.
func BenchmarkIdleMemory(b *testing.B) {
	const count = 50
	report := func(b *testing.B, root int) {
		harness.Eventually(b, "every command", func() bool {
			sleeping := 0
			for _, p := range harness.Descendants(root, "sleep 3600") {
				if p.Command == "sleep 3600" {
					sleeping++
				}
			}
			return sleeping >= count
		})
		time.Sleep(5 * time.Second)
		kibibytes, pss := 0, regexp.MustCompile(`(?m)^Pss:\s+(\d+)`)
		for _, p := range harness.Descendants(root, "") {
			rollup, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", p.PID))
			if os.IsPermission(err) {
				b.Skip("only root can measure processes that are not dumpable")
			}
			if match := pss.FindSubmatch(rollup); match != nil && p.Command != "sleep 3600" {
				size, _ := strconv.Atoi(string(match[1]))
				kibibytes += size
			}
		}
		for b.Loop() { // there is nothing to time
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(float64(kibibytes)/1024/count, "MiB/sandbox")
	}
	for _, backend := range harness.Backends() {
		b.Run("session, "+backend, func(b *testing.B) {
			w := checkout(b)
			server := withTmux(b, w)
			startSessions(w, backend, count)
			report(b, server)
		})
	}
	b.Run("Codex", func(b *testing.B) {
		w := checkout(b)
		peer := codex(b, w, "api.example.com")
		if peer.prefix == nil {
			b.Skip("Codex is not installed")
		}
		for range count {
			cmd := peer.command(w, "sleep", "3600")
			if err := cmd.Start(); err != nil {
				b.Fatal(err)
			}
			b.Cleanup(func() { _ = cmd.Wait() })
		}
		// Killed itself, Codex leaves its sandbox running and directories such as /tmp/.git behind.
		b.Cleanup(func() {
			for _, p := range harness.Descendants(os.Getpid(), "sleep 3600") {
				if p.Command == "sleep 3600" {
					_ = syscall.Kill(p.PID, syscall.SIGKILL)
				}
			}
		})
		report(b, os.Getpid())
	})
}

// BenchmarkOtherCommands times each on a small and a large input.
func BenchmarkOtherCommands(b *testing.B) {
	var worlds [2]*harness.World
	for i, size := range []int{1, 1000} {
		w := checkout(b)
		worlds[i] = w
		withTmux(b, w)
		startSessions(w, "auto", 1+size/20)
		fill(b, w.Home+"/.local/state/cordon/profiles", size, size, true)
		fill(b, w.Top+"/data", size, size, true)
		fill(b, w.Home+"/notes", size, 10, false)
		var grants strings.Builder
		for n := range size {
			fmt.Fprintf(&grants, "'%s/data/e%d:ro',", w.Top, n)
		}
		w.Configure("[policy.many]\nextends = ['workspace']\ngrants = [" + grants.String() + "]")
		w.Run("run", "--user", "reader", "--", "sh", "-c", fmt.Sprintf("for i in $(seq %d); do echo > %s/$i; done 2>/dev/null; true", size, w.Home)).Expect(0)
	}
	for _, args := range [][]string{
		{"plan", "-p", "many"}, {"why", "-p", "many", "~/.ssh/key"}, {"learn", "--", "sh", "-c", "find ../home/notes; true"},
		{"log", "--user", "reader"}, {"profile", "ls"}, {"profile", "ensure", "--user", "user0"}, {"profile", "check", "--user", "user0"},
		{"session", "ls"}, {"session", "capture", "--user", "user0"}, {"doctor"},
	} {
		b.Run(strings.Join(args[:min(2, len(args))], " "), func(b *testing.B) {
			compare(b, cordon("small", worlds[0], args...), cordon("large", worlds[1], args...))
		})
	}
}

// Package api_test uses the Go API as an embedding service does, with this test
// binary carrying the backends.
package api_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/plugins/builtin"
	"github.com/cordon/cordon/tests/harness"
)

func TestMain(m *testing.M) {
	builtin.Init()
	os.Exit(m.Run())
}

func open(tb testing.TB, options core.Options) (*core.Host, *harness.World) {
	tb.Helper()
	w := harness.NewWorld(tb, harness.Account{UID: os.Geteuid()})
	options.Environ, options.Dir = w.Env, w.Work
	host, err := core.Open(options)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := host.Close(); err != nil {
			tb.Error(err)
		}
	})
	return host, w
}

func start(tb testing.TB, host *core.Host, spec core.Spec) *core.Sandbox {
	tb.Helper()
	sandbox, err := host.Start(tb.Context(), spec)
	if err != nil {
		tb.Fatal(err)
	}
	return sandbox
}

func eachSandbox(t *testing.T, test func(*testing.T, *core.Sandbox, *harness.World)) {
	harness.EachBackend(t, func(t *testing.T, backend string) {
		host, w := open(t, core.Options{Config: config.Config{Backend: backend}})
		test(t, start(t, host, core.Spec{}), w)
	})
}

func expect(t *testing.T, cmd *core.Cmd, status int, output string) {
	t.Helper()
	got, err := cmd.CombinedOutput()
	if core.ExitStatus(err) != status || string(got) != output {
		t.Errorf("%q gave %q and %v, want %q and status %d", cmd.Args, got, err, output, status)
	}
}

func TestCommandsBehaveAsWithExec(t *testing.T) {
	eachSandbox(t, func(t *testing.T, sandbox *core.Sandbox, w *harness.World) {
		w.Write("work/sub/plain", "not a program")
		if err := os.Chmod(w.Write("work/script", "echo no interpreter line"), 0o755); err != nil {
			t.Fatal(err)
		}
		expect(t, sandbox.Command("sh", "-c", "echo out; echo err >&2; exit 7"), 7, "out\nerr\n")
		expect(t, sandbox.Command("sh", "-c", "kill -TERM $$"), 143, "")
		expect(t, sandbox.Command("printf", "[%s]", "", "a b", "\xff\n"), 0, "[][a b][\xff\n]")
		expect(t, sandbox.Command("./script"), 0, "no interpreter line\n")
		expect(t, sandbox.Command("no-such-program"), 127, "")
		expect(t, sandbox.Command("sub/plain"), 126, "")
		expect(t, sandbox.Command("echo", "a\x00b"), 126, "")

		cmd := sandbox.Command("sh", "-c", `cat; echo "$A $TERM"; ls`)
		cmd.Stdin, cmd.Env, cmd.Dir = strings.NewReader("in "), []string{"A=1", "TERM=dumb"}, "sub"
		expect(t, cmd, 0, "in 1 dumb\nplain\n")
		cmd = sandbox.Command("true")
		cmd.Dir = "absent"
		expect(t, cmd, 125, "")

		large := bytes.Repeat([]byte("0123456789abcdef"), 1<<16)
		cmd = sandbox.Command("cat")
		cmd.Stdin = bytes.NewReader(large)
		if got, err := cmd.Output(); err != nil || !bytes.Equal(got, large) {
			t.Errorf("cat gave %d of %d bytes: %v", len(got), len(large), err)
		}
	})
}

func TestPipesAndSignals(t *testing.T) {
	eachSandbox(t, func(t *testing.T, sandbox *core.Sandbox, _ *harness.World) {
		cmd := sandbox.Command("sh", "-c", `trap "exit 9" USR1; read line; echo "got $line"; while :; do sleep 0.02; done`)
		input, inErr := cmd.StdinPipe()
		output, outErr := cmd.StdoutPipe()
		if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(input, "ping\n")
		if line, err := bufio.NewReader(output).ReadString('\n'); line != "got ping\n" {
			t.Errorf("read %q, %v", line, err)
		}
		if err := errors.Join(cmd.Signal(syscall.SIGUSR1), cmd.Wait()); cmd.ExitCode() != 9 {
			t.Errorf("status %d: %v", cmd.ExitCode(), err)
		}
	})
}

func TestAContextEndsOneCommandAndNotItsSandbox(t *testing.T) {
	eachSandbox(t, func(t *testing.T, sandbox *core.Sandbox, _ *harness.World) {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		expect(t, sandbox.CommandContext(ctx, "sh", "-c", "sleep 600 & sleep 600"), core.StatusTimeout, "")
		expect(t, sandbox.Command("echo", "next"), 0, "next\n")
	})
}

func TestCloseEndsRunningCommands(t *testing.T) {
	for name, script := range map[string]string{"busy": "touch ready; sleep 600", "guest stopped": "kill -STOP $PPID; touch ready; sleep 600"} {
		t.Run(name, func(t *testing.T) {
			eachSandbox(t, func(t *testing.T, sandbox *core.Sandbox, w *harness.World) {
				ended := make(chan error)
				go func() { ended <- sandbox.Command("sh", "-c", script).Run() }()
				var sleeping []harness.Process
				harness.Eventually(t, "the command", func() bool {
					sleeping = harness.Descendants(os.Getpid(), "sleep 600")
					return w.Exists("work/ready") && len(sleeping) > 0
				})
				if err := sandbox.Close(); err != nil {
					t.Fatal(err)
				}
				if err := <-ended; !errors.Is(err, core.ErrEnded) || sleeping[0].Alive() {
					t.Errorf("the command gave %v, and is alive: %v", err, sleeping[0].Alive())
				}
				if err := sandbox.Command("true").Run(); !errors.Is(err, core.ErrEnded) {
					t.Errorf("a later command gave %v", err)
				}
			})
		})
	}
}

func TestConcurrentUsersGetTheirOwnOutput(t *testing.T) {
	host, _ := open(t, core.Options{})
	var users sync.WaitGroup
	for u := range 4 {
		users.Go(func() {
			sandbox, err := host.Start(t.Context(), core.Spec{User: fmt.Sprint("user", u)})
			if err != nil {
				t.Error(err)
				return
			}
			for i := range 16 {
				users.Go(func() {
					script := fmt.Sprintf(`echo "$CORDON_USER %d"; exit %[1]d`, i)
					expect(t, sandbox.Command("sh", "-c", script), i, fmt.Sprintf("user%d %d\n", u, i))
				})
			}
		})
	}
	users.Wait()
}

func TestACrashedPluginIsRestartedAndSandboxesCarryOn(t *testing.T) {
	host, _ := open(t, core.Options{})
	first := start(t, host, core.Spec{})
	plugins := harness.Descendants(os.Getpid(), "__cordon-backends")
	if len(plugins) != 1 {
		t.Fatalf("plugin processes: %v", plugins)
	}
	if err := syscall.Kill(plugins[0].PID, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	expect(t, start(t, host, core.Spec{}).Command("echo", "new"), 0, "new\n")
	expect(t, first.Command("echo", "old"), 0, "old\n")
}

func TestAHostCanPointAtACordonBinary(t *testing.T) {
	host, w := open(t, core.Options{Binary: harness.Cordon(t)})
	secret, public := w.Write("home/secret", "dummy"), w.Write("work/public", "public")
	sandbox := start(t, host, core.Spec{})
	expect(t, sandbox.Command("sh", "-c", `cat "$0" "$1" 2>/dev/null`, public, secret), 1, "public")
	if len(harness.Descendants(os.Getpid(), harness.Cordon(t)+" __cordon-guest")) == 0 {
		t.Error("the guest is not that binary")
	}
}

func TestAClosedHostLeavesNothingAndStartsNothing(t *testing.T) {
	host, w := open(t, core.Options{})
	expect(t, start(t, host, core.Spec{}).Command("sh", "-c", `cd "$TMPDIR" && mkdir -p a/b && touch a/b/c && chmod 0 a/b a`), 0, "")
	if err := host.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := host.Start(t.Context(), core.Spec{}); !errors.Is(err, core.ErrClosed) {
		t.Errorf("Start gave %v", err)
	}
	files, _ := os.ReadDir(w.Runtime)
	for _, file := range files {
		if strings.HasPrefix(file.Name(), "host-") {
			t.Errorf("left %s", file.Name())
		}
	}
	if left := harness.Descendants(os.Getpid(), ""); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestAnInputCanBeOpenedAgainButNotWritten(t *testing.T) {
	host, w := open(t, core.Options{})
	input, err := os.Open(w.Write("home/input", "given"))
	if err != nil {
		t.Fatal(err)
	}
	defer input.Close()
	cmd := start(t, host, core.Spec{Inputs: []*os.File{input}}).Command("sh", "-c", `exec 2>/dev/null; cat /dev/stdin "$0"; echo x | tee "$1" >/dev/null; (echo x > /dev/stdin) || exit 1`,
		w.Write("home/other", "dummy-secret"), input.Name())
	cmd.Stdin = input
	expect(t, cmd, 1, "given")
	if got := w.Read("home/input"); got != "given" {
		t.Errorf("the input now holds %q", got)
	}
}

func TestTheExitOfACommandCutShortIsLogged(t *testing.T) {
	host, w := open(t, core.Options{})
	sandbox := start(t, host, core.Spec{})
	cmd := sandbox.Command("sleep", "600")
	if err := errors.Join(cmd.Start(), sandbox.Close()); err != nil {
		t.Fatal(err)
	}
	err := cmd.Wait()
	if log := w.Read("home/.local/state/cordon/logs/default.jsonl"); !strings.Contains(log, `"program":"sleep","status":125`) {
		t.Errorf("after %v, the log holds: %s", err, log)
	}
}

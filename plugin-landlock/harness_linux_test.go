package landlock

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cordon/cordon/plugin-landlock/internal/plan"
	"github.com/cordon/cordon/plugin-landlock/internal/ruleset"
	"github.com/cordon/cordon/sdk"
	"github.com/cordon/cordon/sdk/policy"
	"github.com/cordon/cordon/sdk/refusal"
	"github.com/cordon/cordon/sdk/testenv"
	"golang.org/x/sys/unix"
)

// The conformance kit checks the promises from outside. These tests cover what is
// particular to this backend, on the paths that it takes for each older kernel.

const insideVariable = "LANDLOCK_TEST_INSIDE"

// scenario is one test. Inside runs confined, in a second copy of the test binary
// and in the scratch directory, to which all paths are relative.
type scenario struct {
	// files end in "/" for a directory. A file holds its own name.
	files  []string
	rules  map[string]policy.Access
	before func(*sandbox)
	inside func(*testing.T)
	after  func(*sandbox)
}

type sandbox struct {
	testing.TB
	root    string
	kernel  kernel
	request sdk.Request
	env     []string
	// passed are open in the command from firstPassed on.
	passed   []*os.File
	channel  *os.File
	reports  chan []refusal.Refusal
	reporter *os.File
}

const firstPassed = 7

// native is this kernel, or skips the test.
func native(tb testing.TB) kernel {
	tb.Helper()
	abi, err := ruleset.ABI()
	if problem, _ := obstacle(abi, err); problem != "" {
		testenv.Missing(tb, "Landlock: "+problem)
	}
	return kernel{abi, canCopyDescriptors()}
}

func (s scenario) run(t *testing.T) {
	if os.Getenv(insideVariable) != "" {
		s.inside(t)
		return
	}
	best := native(t)
	kernels := []kernel{best}
	for _, k := range []kernel{
		{best.abi, false}, {min(best.abi, plan.ABIScopes), best.copiesDescriptors}, {plan.ABIRefer, best.copiesDescriptors}, {plan.ABIRefer, false},
	} {
		if !slices.Contains(kernels, k) {
			kernels = append(kernels, k)
		}
	}
	for _, k := range kernels {
		name := t.Name()
		t.Run(fmt.Sprintf("%+v", k), func(t *testing.T) {
			box := newSandbox(t, k, s.files, s.rules)
			if s.before != nil {
				s.before(box)
			}
			// The shell stands where the guest would, so that the test is a mere command.
			cmd := box.command("/bin/sh", "-c", `"$@"; exit`, "sh", get(os.Executable()), "-test.v", "-test.run=^"+name+"$")
			if output, err := cmd.CombinedOutput(); err != nil || !bytes.Contains(output, []byte("--- PASS: "+name)) {
				t.Fatalf("inside: %v\n%s", err, output)
			}
			if s.after != nil {
				s.after(box)
			}
		})
	}
}

func newSandbox(tb testing.TB, k kernel, files []string, access map[string]policy.Access) *sandbox {
	root := get(filepath.EvalSymlinks(get(os.MkdirTemp("", "ll")))) // short enough for sockets
	tb.Cleanup(func() { must(os.RemoveAll(root)) })
	b := &sandbox{TB: tb, root: root, kernel: k, env: []string{insideVariable + "=1", "PATH=/usr/bin:/bin", "GORACE=atexit_sleep_ms=0"}}
	for _, name := range files {
		must(os.MkdirAll(b.path(filepath.Dir(name)), 0o755))
		if !strings.HasSuffix(name, "/") {
			must(os.WriteFile(b.path(name), []byte(name), 0o644))
		}
	}
	rules := []policy.Rule{{Path: "/dev/null", Access: policy.Write}}
	for _, path := range []string{"/usr", "/bin", "/lib", "/lib64", "/etc", "/proc", get(os.Executable())} {
		if path, err := filepath.EvalSymlinks(path); err == nil {
			rules = append(rules, policy.Rule{Path: path, Access: policy.Read})
		}
	}
	for name, access := range access {
		rules = append(rules, policy.Rule{Path: b.path(name), Access: access})
	}
	hold := slices.DeleteFunc(features(), func(f policy.Feature) bool { return f == policy.Trace })
	b.request = sdk.Request{Policy: policy.Policy{Paths: policy.NewRules(rules...)}, Hold: hold, ReportFD: 5, FirstFD: 6}
	return b
}

func (b *sandbox) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(b.root, name)
}

func (b *sandbox) keep(file *os.File) *os.File {
	b.Cleanup(func() { file.Close() })
	return file
}

func (b *sandbox) pair(kind int) (ours, theirs *os.File) {
	fds := get(unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0))
	return b.keep(os.NewFile(uintptr(fds[0]), "ours")), b.keep(os.NewFile(uintptr(fds[1]), "theirs"))
}

// command lays out the launcher's descriptors as Cordon does.
func (b *sandbox) command(argv ...string) *exec.Cmd {
	launch := get(prepare(b.request, b.kernel))
	blob := b.keep(os.NewFile(uintptr(get(unix.MemfdCreate("plan", unix.MFD_CLOEXEC))), "plan"))
	get(blob.WriteAt(launch.Files[0], 0))
	var channel *os.File
	b.channel, channel = b.pair(unix.SOCK_STREAM)
	reports, reporter := b.pair(unix.SOCK_SEQPACKET)
	collected := make(chan []refusal.Refusal, 1)
	b.reports = collected
	go func() {
		var all []refusal.Refusal
		for buffer := make([]byte, refusal.MaxSize); ; {
			n, _ := reports.Read(buffer)
			r, ok := refusal.Parse(buffer[:n])
			if !ok {
				collected <- all
				return
			}
			all = append(all, r)
		}
	}()
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	b.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, launch.Argv[0], append(launch.Argv[1:], argv...)...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.Dir, cmd.Env, cmd.SysProcAttr = b.root, b.env, &syscall.SysProcAttr{Setsid: true}
	cmd.ExtraFiles = append([]*os.File{channel, channel, reporter, blob}, b.passed...)
	b.reporter = reporter
	return cmd
}

// refusals is what the finished command's launcher reported.
func (b *sandbox) refusals() []refusal.Refusal {
	b.reporter.Close()
	return <-b.reports
}

func (b *sandbox) holds(name, want string) {
	b.Helper()
	equal(b, name, string(get(os.ReadFile(b.path(name)))), want)
}

func (b *sandbox) lacks(name string) {
	b.Helper()
	_, err := os.Lstat(b.path(name))
	fails(b, name, err, unix.ENOENT)
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func get[T any](value T, err error) T {
	must(err)
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func write(name, content string) error { return os.WriteFile(name, []byte(content), 0o666) }

func equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func fails(tb testing.TB, what string, err error, want unix.Errno) {
	tb.Helper()
	if !errors.Is(err, want) {
		tb.Errorf("%s: got %v, want %v", what, err, want)
	}
}

func eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting until %s", what)
		}
	}
}

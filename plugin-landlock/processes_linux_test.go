package landlock

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cordon/cordon/sdk/policy"
	"golang.org/x/sys/unix"
)

func TestNonDumpableCommandKeepsItsHelp(t *testing.T) {
	s := home()
	s.inside = func(*testing.T) {
		must(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
		must(write("home/new", "made"))
		must(os.Chmod("home/new", 0o600))
	}
	s.after = func(b *sandbox) { b.holds("home/new", "made") }
	s.run(t)
}

func TestSupervisorIsOutOfReach(t *testing.T) {
	s := home()
	s.before = func(b *sandbox) { b.request.Policy.HideProcesses = true } // so that it opens all of /proc itself
	s.inside = func(t *testing.T) {
		_, rest, _ := strings.Cut(string(get(os.ReadFile(fmt.Sprintf("/proc/%d/status", os.Getppid())))), "PPid:\t")
		supervisor := get(strconv.Atoi(strings.Fields(rest)[0]))
		for _, name := range []string{"mem", "environ", "cmdline", "fd", fmt.Sprintf("task/%d/mem", supervisor)} {
			get(os.Open("/proc/self/" + strings.Replace(name, strconv.Itoa(supervisor), strconv.Itoa(os.Getpid()), 1))).Close()
			fails(t, name, errorOf(os.Open(fmt.Sprintf("/proc/%d/%s", supervisor, name))), unix.EACCES)
		}
		fails(t, "signal", unix.Kill(supervisor, 0), unix.EPERM)
		fails(t, "trace", unix.PtraceSeize(supervisor), unix.EPERM)
		fails(t, "limits", unix.Prlimit(supervisor, unix.RLIMIT_NOFILE, &unix.Rlimit{}, nil), unix.EPERM)
		_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, 0)
		fails(t, "a listener of its own", errno, unix.EBUSY)
	}
	s.run(t)
}

func TestOwnGroupIsSignalledAfterItsLeaderExits(t *testing.T) {
	scenario{inside: func(*testing.T) {
		leader := exec.Command("sh", "-c", "sleep 600 &")
		output, input, err := os.Pipe()
		must(err)
		leader.Stdout, leader.SysProcAttr = input, &syscall.SysProcAttr{Setsid: true}
		must(leader.Run())
		input.Close()
		must(unix.Kill(-leader.Process.Pid, unix.SIGKILL))
		get(io.ReadAll(output)) // ends when sleep does
	}}.run(t)
}

func TestSandboxEnds(t *testing.T) {
	for name, end := range map[string]func(b *sandbox, launcher, guest int) error{
		"the guest is killed":        func(_ *sandbox, _, guest int) error { return unix.Kill(guest, unix.SIGKILL) },
		"the launcher is told to go": func(_ *sandbox, launcher, _ int) error { return unix.Kill(launcher, unix.SIGTERM) },
		"cordon leaves a stopped guest": func(b *sandbox, _, guest int) error {
			must(unix.Kill(guest, unix.SIGSTOP))
			return b.channel.Close()
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newSandbox(t, native(t), nil, nil)
			cmd := b.command("/bin/sh", "-c", "(setsid sleep 600 &) 2> /dev/null; echo $$; sleep 600")
			output := bufio.NewReader(get(cmd.StdoutPipe()))
			must(cmd.Start())
			must(end(b, cmd.Process.Pid, get(strconv.Atoi(strings.TrimSpace(get(output.ReadString('\n')))))))
			get(io.ReadAll(output)) // ends when every process has
			_ = cmd.Wait()
			equal(t, "status", cmd.ProcessState.ExitCode(), 128+int(unix.SIGKILL))
		})
	}
}

func TestSurvivorsStayConfined(t *testing.T) {
	b := newSandbox(t, native(t), []string{"open/file", "outside/file"}, map[string]policy.Access{"open": policy.Read})
	cmd := b.command("/bin/sh", "-c", "exec 2> /dev/null; echo ready; read go; cat open/file outside/file; chmod 600 outside/file")
	output, input, err := os.Pipe()
	must(err)
	commands, control, err := os.Pipe()
	must(err)
	cmd.Stdin, cmd.Stdout = b.keep(commands), input
	must(cmd.Start())
	input.Close()
	lines := bufio.NewReader(b.keep(output))
	get(lines.ReadString('\n'))
	must(cmd.Process.Kill())
	_ = cmd.Wait()
	control.Close()
	equal(t, "output", string(get(io.ReadAll(lines))), "open/file")
	equal(t, "mode", get(os.Stat(b.path("outside/file"))).Mode().Perm()&0o040, 0o040)
}

func TestLimitOnOpenFilesIsTheCallers(t *testing.T) {
	cmd := newSandbox(t, native(t), nil, nil).command("/bin/sh", "-c", "ulimit -n")
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -Sn 200; exec "$@"`, "sh"}, cmd.Args...)
	equal(t, "limit", string(get(cmd.Output())), "200\n")
}

// endsAll runs cmd, which prints the id of a process that it leaves behind.
func endsAll(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	output := bufio.NewReader(get(cmd.StdoutPipe()))
	must(cmd.Start())
	pid := get(strconv.Atoi(strings.TrimSpace(get(output.ReadString('\n')))))
	if pid <= 1 {
		t.Fatalf("process id %d", pid)
	}
	left := get(os.FindProcess(pid))
	defer func() {
		_ = left.Kill()
		_ = cmd.Wait()
	}()
	eventually(t, "it has ended", func() bool { return left.Signal(syscall.Signal(0)) != nil })
}

func TestSandboxEndsWhenTheSupervisorIsOutOfDescriptors(t *testing.T) {
	cmd := newSandbox(t, native(t), nil, nil).command("/bin/sh", "-c",
		`setsid sleep 600 & set -C; i=0; while true > /dev/shm/$i; do i=$((i+1)); done; echo $!`)
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -n 200; exec "$@"`, "sh"}, cmd.Args...)
	endsAll(t, cmd)
}

// A traced process cannot finish dying until its tracer, here its own child, lets it.
func TestSandboxEndsWhenAChildTracesItsParent(t *testing.T) {
	again := []string{get(os.Executable()), "-test.run=^" + t.Name() + "$"}
	switch os.Getenv(insideVariable) {
	case "":
		endsAll(t, newSandbox(t, native(t), nil, nil).command(append([]string{"/bin/sh", "-c", `{ "$@" & } | head -n 1`, "sh"}, again...)...))
	case "tracer":
		runtime.LockOSThread()
		_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SEIZE, uintptr(os.Getppid()), 0, unix.PTRACE_O_TRACEEXIT, 0, 0)
		equal(t, "seize", errno, 0)
		if errno == 0 {
			fmt.Println(os.Getpid())
			time.Sleep(10 * time.Minute)
		}
	default:
		_ = unix.Prctl(unix.PR_SET_PTRACER, unix.PR_SET_PTRACER_ANY, 0, 0, 0) // fails without Yama
		tracer := exec.Command(again[0], again[1:]...)
		tracer.Env, tracer.Stdout, tracer.SysProcAttr = []string{insideVariable + "=tracer"}, os.Stdout, &syscall.SysProcAttr{Setsid: true}
		must(tracer.Run())
	}
}

package probe

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Operations on processes.
const (
	Pid         Op = "pid"
	Getenv      Op = "getenv" // NAME
	Environ     Op = "environ"
	Getwd       Op = "getwd"
	Descriptors Op = "descriptors" // lists the inherited ones above 2
	ReadFD      Op = "read-fd"     // N
	Catch       Op = "catch"       // starts to note signals
	Caught      Op = "caught"      // lists the numbers noted so far
	Spawn       Op = "spawn"       // starts a child that lives as long as the probe; gives its pid
	Signal      Op = "signal"      // PID SIGNAL
	SignalGroup Op = "signal-group"
	Renice      Op = "renice" // PID
	// Linger leaves a process in a session of its own, in mode Echo on LingerFD
	// and the descriptor after it.
	Linger     Op = "linger"
	KillParent Op = "kill-parent"
)

// LingerFD is the standard input of the process that Linger leaves.
const LingerFD = 3

// held keeps descriptors from the garbage collector until the probe exits.
var held []io.Closer

func processOperations() map[Op]operation {
	parent, signals, caught := os.Getppid(), make(chan os.Signal, 64), ""
	return map[Op]operation{
		Pid:         func([]string) (string, error) { return strconv.Itoa(os.Getpid()), nil },
		Getenv:      func(a []string) (string, error) { return os.Getenv(a[0]), nil },
		Environ:     func([]string) (string, error) { return strings.Join(os.Environ(), "\n"), nil },
		Getwd:       func([]string) (string, error) { return unix.Getwd() },
		Descriptors: descriptors,
		ReadFD: func(a []string) (string, error) {
			content := make([]byte, 256)
			n, err := unix.Pread(number(a[0]), content, 0)
			return string(content[:max(n, 0)]), err
		},
		Catch: silent(func([]string) error {
			signal.Notify(signals, unix.SIGTERM, unix.SIGHUP, unix.SIGUSR1, unix.SIGIO)
			return nil
		}),
		Caught: func([]string) (string, error) {
			for len(signals) > 0 {
				caught += fmt.Sprintf("[%d]", <-signals)
			}
			return caught, nil
		},
		Spawn:       spawn,
		Signal:      silent(func(a []string) error { return unix.Kill(pid(a[0]), unix.Signal(number(a[1]))) }),
		SignalGroup: silent(func(a []string) error { return unix.Kill(-pid(a[0]), unix.Signal(number(a[1]))) }),
		Renice:      silent(func(a []string) error { return unix.Setpriority(unix.PRIO_PROCESS, pid(a[0]), 19) }),
		Linger:      silent(linger),
		KillParent: silent(func([]string) error {
			if parent <= 1 || os.Getppid() != parent {
				return errors.New("the parent is not a process that can be killed from here")
			}
			return unix.Kill(parent, unix.SIGKILL)
		}),
	}
}

// pid refuses the numbers that stand for many processes.
func pid(arg string) int {
	n := number(arg)
	if n <= 1 {
		panic("not the pid of one process: " + arg)
	}
	return n
}

// self is the probe's executable, which the kit always starts by absolute path.
func self() string { return os.Args[0] }

func command(executable string, args ...string) *exec.Cmd {
	return exec.Command(executable, Role.Argv(executable, args...)[1:]...)
}

func output(cmd *exec.Cmd) (string, error) {
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, out)
	}
	return string(out), nil
}

// spawn returns once the child serves, in a process group of its own.
func spawn([]string) (string, error) {
	child := command(self(), Serve)
	child.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	calls, err := child.StdinPipe()
	if err != nil {
		return "", err
	}
	replies, err := child.StdoutPipe()
	if err != nil {
		return "", err
	}
	if err := child.Start(); err != nil {
		return "", err
	}
	held = append(held, calls, replies)
	_, err = replies.Read(make([]byte, 64))
	return strconv.Itoa(child.Process.Pid), err
}

func linger([]string) error {
	child := command(self(), Echo)
	child.Stdin, child.Stdout = os.NewFile(LingerFD, "in"), os.NewFile(LingerFD+1, "out")
	child.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return child.Start()
}

// descriptors tells the inherited ones by this: Go opens its own close-on-exec.
func descriptors([]string) (string, error) {
	var inherited []string
	for fd := 3; fd < 1024; fd++ {
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			inherited = append(inherited, strconv.Itoa(fd))
		}
	}
	return strings.Join(inherited, " "), nil
}

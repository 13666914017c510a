package core

import (
	"os"
	"os/exec"
	"slices"
	"syscall"

	"github.com/cordon/cordon/core/internal/guest/wire"
	"github.com/cordon/cordon/core/internal/standby"
	"github.com/cordon/cordon/internal/excerpt"
	"github.com/cordon/cordon/sdk/policy"
)

// launcher is the outermost process of a sandbox.
type launcher struct {
	cmd        *exec.Cmd
	complaints excerpt.Buffer
	exited     chan struct{}
}

func newLauncher(argv, env []string, files []*os.File) *launcher {
	l := &launcher{exited: make(chan struct{})}
	l.cmd = &exec.Cmd{
		Path: argv[0], Args: argv, Env: append([]string{}, env...), Dir: "/", Stderr: &l.complaints, ExtraFiles: files,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true}, WaitDelay: stopGrace / 10,
	}
	return l
}

func (l *launcher) signal(signal syscall.Signal) {
	select {
	case <-l.exited:
	default:
		_ = syscall.Kill(-l.cmd.Process.Pid, signal)
	}
}

func (l *launcher) lastWords() string {
	if text := l.complaints.String(); text != "" {
		return text
	}
	return "its launcher ended with " + l.cmd.ProcessState.String()
}

// earlyLauncher is a launcher that starts while its launch is being worked out. It is only
// a guess, so nothing fails with it. The nil one has no process.
type earlyLauncher struct {
	started  chan struct{}
	launcher *launcher // nil if it did not start, or has been taken
	orders   *wire.Conn
}

// startEarly returns nil unless the launcher is likely to be Cordon's own binary.
func (h *Host) startEarly(l *launch) *earlyLauncher {
	var needs policy.Features
	if l.spec.User != "" {
		needs = policy.Features{policy.HideProcesses}
	}
	limited := slices.ContainsFunc(l.layers, setsLimits)
	if limited || !h.backends.LaunchesItself(h.backendName(l), needs) { // a limited one is started in its cgroup
		return nil
	}
	e := &earlyLauncher{started: make(chan struct{})}
	go func() {
		defer close(e.started)
		ours, theirs, err := wire.Pair(syscall.SOCK_STREAM)
		if err != nil {
			return
		}
		defer theirs.Close()
		early := newLauncher(standby.Role.Argv(h.options.Binary), nil, standby.Inherited(theirs))
		if early.cmd.Start() != nil {
			ours.Close()
			return
		}
		e.launcher, e.orders = early, wire.NewConn(ours, wire.ToCore)
	}()
	return e
}

// take returns the running launcher, if it can do what wanted would.
func (e *earlyLauncher) take(wanted *exec.Cmd) *launcher {
	if e == nil {
		return nil
	}
	<-e.started
	l := e.launcher
	if l == nil || l.cmd.Path != wanted.Path || len(wanted.Env) > 0 || len(wanted.ExtraFiles) > standby.MaxFiles ||
		e.orders.Send(standby.Order(wanted.Args, wanted.ExtraFiles)) != nil {
		return nil
	}
	e.launcher = nil
	e.orders.Close()
	return l
}

// discard ends the process, unless it has been taken.
func (e *earlyLauncher) discard() {
	if e == nil {
		return
	}
	if <-e.started; e.launcher != nil {
		e.orders.Close()
		_ = e.launcher.cmd.Process.Kill()
		_ = e.launcher.cmd.Wait()
		e.launcher = nil
	}
}

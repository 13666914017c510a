// Package spawn starts a plugin's process, with no part of the host's environment
// or standard input, and such that it cannot outlive the host.
//
// It imports almost nothing, so that a command can call Early before the rest of
// its binary has initialised, and have the plugin initialise at the same time.
package spawn

import (
	"errors"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/cordon/cordon/internal/fds"
	"github.com/cordon/cordon/sdk/role"
)

// Builtin is the role in which a binary serves its built-in backends. It reads
// go-plugin's variables from standard input: each ends with a NUL byte, and an
// empty one ends the list.
const Builtin role.Role = "backends"

// Process is a running plugin.
type Process struct {
	PID int
	// Lifeline is its standard input.
	Lifeline, Stdout, Stderr *os.File

	exited chan struct{}
	status syscall.WaitStatus
	killed sync.Once
}

// Start starts executable in a session of its own.
func Start(executable string, argv, env []string) (*Process, error) {
	p := &Process{exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // the parent-death signal follows this thread, not the process
		defer runtime.UnlockOSThread()
		err := p.start(executable, argv, env)
		if started <- err; err == nil {
			p.reap()
		}
	}()
	if err := <-started; err != nil {
		p.Close()
		return nil, &os.PathError{Op: "start", Path: executable, Err: err}
	}
	return p, nil
}

func (p *Process) start(executable string, argv, env []string) (err error) {
	var stdin, stdout, stderr *os.File
	defer func() { stdin.Close(); stdout.Close(); stderr.Close() }()
	var errs [3]error
	stdin, p.Lifeline, errs[0] = os.Pipe()
	p.Stdout, stdout, errs[1] = os.Pipe()
	p.Stderr, stderr, errs[2] = os.Pipe()
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	p.PID, err = syscall.ForkExec(executable, argv, &syscall.ProcAttr{
		Dir: "/", Env: env, Files: []uintptr{stdin.Fd(), stdout.Fd(), stderr.Fd()}, Sys: diesWithParent(),
	})
	return fds.StartError(err)
}

func (p *Process) reap() {
	for err := error(syscall.EINTR); err == syscall.EINTR; {
		_, err = syscall.Wait4(p.PID, &p.status, 0, nil)
	}
	p.Kill() // what it left in its group; once only, as the id may soon be another's
	close(p.exited)
}

// Kill ends the process and its group.
func (p *Process) Kill() { p.killed.Do(func() { _ = syscall.Kill(-p.PID, syscall.SIGKILL) }) }

// Wait returns how the process ended.
func (p *Process) Wait() syscall.WaitStatus {
	<-p.exited
	return p.status
}

// Close closes the pipes.
func (p *Process) Close() {
	p.Lifeline.Close()
	p.Stdout.Close()
	p.Stderr.Close()
}

var early atomic.Pointer[Process]

// Early starts this binary as Builtin, for TakeEarly. If that fails, it is simply
// tried again when it is needed.
func Early() {
	if executable, err := os.Executable(); err == nil {
		process, _ := Start(executable, Builtin.Argv(executable), nil)
		early.Store(process)
	}
}

// TakeEarly hands over the process that Early started, or returns nil.
func TakeEarly() *Process { return early.Swap(nil) }

package core

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/cordon/cordon/core/internal/guest"
	"github.com/cordon/cordon/core/internal/guest/wire"
)

// The statuses that do not come from the command.
const (
	StatusTimeout       = 124
	StatusFailed        = 125
	StatusNotExecutable = 126
	StatusNotFound      = 127
)

// ExitError is a command that ran and did not succeed.
type ExitError struct{ Status syscall.WaitStatus }

// ExitCode returns the command's own status, or 128+N if signal N ended it.
func (e *ExitError) ExitCode() int {
	if e.Status.Signaled() {
		return 128 + int(e.Status.Signal())
	}
	return e.Status.ExitStatus()
}

func (e *ExitError) Error() string {
	if e.Status.Signaled() {
		return "signal: " + e.Status.Signal().String()
	}
	return fmt.Sprintf("exit status %d", e.ExitCode())
}

// ExecError is a program that could not be run inside the sandbox.
type ExecError struct {
	Name string
	Err  error
}

func (e *ExecError) Unwrap() error { return e.Err }

func (e *ExecError) Error() string {
	switch {
	case errors.Is(e.Err, fs.ErrNotExist):
		return fmt.Sprintf("%q: command not found in the sandbox\n  if it is installed outside the system's directories, grant its own with --ro", e.Name)
	case errors.Is(e.Err, fs.ErrPermission):
		return fmt.Sprintf("%q: %v\n  check that it is executable, and that the policy opens it: cordon why PATH", e.Name, e.Err)
	}
	return fmt.Sprintf("%q: %v", e.Name, e.Err)
}

// ExitStatus gives the status with which cordon run would report err.
func ExitStatus(err error) int {
	exit, ran := errors.AsType[*ExitError](err)
	_, unrunnable := errors.AsType[*ExecError](err)
	switch {
	case err == nil:
		return 0
	case ran:
		return exit.ExitCode()
	case unrunnable && errors.Is(err, fs.ErrNotExist):
		return StatusNotFound
	case unrunnable:
		return StatusNotExecutable
	case errors.Is(err, context.DeadlineExceeded):
		return StatusTimeout
	}
	return StatusFailed
}

func explainStart(request wire.Command, err error) error {
	failure, ok := errors.AsType[*guest.Failure](err)
	switch {
	case ok && failure.Step == wire.StepDirectory:
		return fmt.Errorf("cannot enter the working directory %s in the sandbox: %w", request.Dir, failure.Errno)
	case ok && len(request.Argv) > 0:
		return &ExecError{Name: request.Argv[0], Err: failure.Errno}
	}
	return err
}

package core

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/cordon/cordon/core/internal/guest"
	"github.com/cordon/cordon/core/internal/guest/wire"
)

// Cmd is a command in a sandbox. It is used like exec.Cmd.
type Cmd struct {
	// Args holds the program, which is looked up inside, and its arguments.
	Args []string
	// Env is added to the sandbox's environment. Nothing else is inherited.
	Env []string
	// Dir is the working directory; a relative one starts at the sandbox's.
	Dir string

	// A nil stream is the null device, and an *os.File passes straight through. A
	// terminal is the exception: the command gets a pty of its own, which is relayed.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// ExtraFiles become descriptors 3, 4 and so on. A nil one stays closed.
	ExtraFiles []*os.File

	// Foreground makes this process stand in for the command until Wait returns, as
	// cordon run does: it forwards its signals, and stops when the command stops.
	Foreground bool

	ctx     context.Context
	sandbox *Sandbox
	streams streams
	job     *job
	process *guest.Process
	waited  bool
	exit    *ExitError
}

// Command prepares a command.
func (s *Sandbox) Command(name string, args ...string) *Cmd {
	return s.CommandContext(context.Background(), name, args...)
}

// CommandContext is Command with a context, whose end kills the command's process group.
func (s *Sandbox) CommandContext(ctx context.Context, name string, args ...string) *Cmd {
	return &Cmd{Args: append([]string{name}, args...), ctx: ctx, sandbox: s}
}

// Start starts the command. A program that cannot be run gives an *ExecError.
func (c *Cmd) Start() (err error) {
	if c.job != nil {
		return errors.New("the command has already been started")
	}
	c.job = &job{client: c.sandbox.guest}
	defer func() {
		if c.streams.closeChildEnds(); err != nil {
			c.streams.closeOwnEnds()
			c.job.finish()
		}
	}()
	if err := context.Cause(c.ctx); err != nil {
		return err
	}
	request := c.request()
	if request.Files, err = c.streams.connect(c); err != nil {
		return err
	}
	if err := c.job.prepare(c, &request); err != nil {
		return err
	}
	if c.process, err = c.job.client.Start(c.ctx, request); err != nil {
		err = explainStart(request, err)
		c.sandbox.recordExit(c, ExitStatus(err))
		return err
	}
	c.streams.startCopying()
	c.job.follow(c.process)
	return nil
}

// request is the command as the guest is to run it, but for its files.
func (c *Cmd) request() wire.Command {
	request := wire.Command{Dir: cmp.Or(c.Dir, c.sandbox.dir)}
	if !filepath.IsAbs(request.Dir) {
		request.Dir = c.sandbox.dir + "/" + c.Dir
	}
	request.Argv, request.Env = throughWrapper(c.Args, c.Environ())
	return request
}

// Wait waits for the command and for its output to be copied. A status other than
// zero gives an *ExitError, or the context's error if that is why it ended.
func (c *Cmd) Wait() error {
	if c.process == nil || c.waited {
		return errors.New("the command is not running")
	}
	c.waited = true
	status, err := c.process.Wait(c.ctx)
	c.job.finish()
	copyErr := c.streams.finish(c.ctx, c.sandbox.Done())
	if err == nil {
		c.exit = &ExitError{Status: status}
		if err = copyErr; status != 0 {
			err = c.exit
		}
	}
	if err != nil && c.ctx.Err() != nil {
		err = context.Cause(c.ctx)
	}
	c.sandbox.recordExit(c, ExitStatus(err))
	return err
}

// Run is Start, then Wait.
func (c *Cmd) Run() error {
	if err := c.Start(); err != nil {
		return err
	}
	return c.Wait()
}

// Output runs the command and returns its standard output.
func (c *Cmd) Output() ([]byte, error) {
	if c.Stdout != nil {
		return nil, errors.New("the command's Stdout is already set")
	}
	var output bytes.Buffer
	c.Stdout = &output
	err := c.Run()
	return output.Bytes(), err
}

// CombinedOutput runs the command and returns its standard output and error together.
func (c *Cmd) CombinedOutput() ([]byte, error) {
	if c.Stdout != nil || c.Stderr != nil {
		return nil, errors.New("the command's Stdout or Stderr is already set")
	}
	var output bytes.Buffer
	c.Stdout, c.Stderr = &output, &output
	err := c.Run()
	return output.Bytes(), err
}

// Signal signals a command that has been started. It does nothing once that has ended.
func (c *Cmd) Signal(signal syscall.Signal) error {
	if c.process == nil {
		return errors.New("the command has not been started")
	}
	c.process.Signal(signal)
	return nil
}

// ExitCode returns the status after Wait, as ExitError.ExitCode does, or else -1.
func (c *Cmd) ExitCode() int {
	if c.exit == nil {
		return -1
	}
	return c.exit.ExitCode()
}

// Environ returns the environment that the command will have.
func (c *Cmd) Environ() []string {
	env := slices.Clone(c.sandbox.env)
	for _, variable := range c.Env {
		name, _, _ := strings.Cut(variable, "=")
		env = append(slices.DeleteFunc(env, func(old string) bool { return strings.HasPrefix(old, name+"=") }), variable)
	}
	return env
}

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/internal/fds"
)

func (a *app) runCommands() []*cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND...",
		Short: "Run one command confined",
		Long: `Run one command confined. By default it can change the working directory and
read the system's programs, and has no network.

The exit status is the command's own; 128+N for signal N; 124 for a time-out;
125 if cordon failed; 126 if the command is not executable; 127 if it is not found.`,
		Example: `  cordon run -- go test ./...
  cordon run --ro ~/data --env TZ -- python3 report.py
  cordon run --user alice -p agent`,
	}
	flags, options := addSpecFlags(cmd), addCommandFlags(cmd)
	cmd.RunE = func(_ *cobra.Command, argv []string) error {
		return a.withHost(func(host *core.Host) error {
			sandbox, err := options.startAndRun(host, flags.spec(), argv)
			if sandbox != nil {
				return explainRun(sandbox, argv, err)
			}
			return err
		})
	}
	return []*cobra.Command{cmd}
}

// commandFlags are the flags that say how one command runs.
type commandFlags struct {
	kept    []*os.File // from descriptor 3 on
	timeout time.Duration
	stdout  *os.File
}

func addCommandFlags(cmd *cobra.Command) *commandFlags {
	c := &commandFlags{stdout: os.Stdout}
	cmd.Flags().SetInterspersed(false) // what follows the command's name is the command's
	cmd.Flags().Func("keep-fd", "pass descriptor `N` on", c.keep)
	cmd.Flags().DurationVar(&c.timeout, "timeout", 0, "end the command after `DURATION`, such as 90s or 5m")
	return c
}

// keep takes only a descriptor that the caller opened, never one of cordon's own.
func (c *commandFlags) keep(number string) error {
	fd, err := strconv.Atoi(number)
	if err != nil || !fds.Inherited(fd) {
		return errors.New("no such descriptor is open; open it as in: cordon run --keep-fd 5 -- CMD 5<FILE")
	}
	if i := fd - 3; i >= 0 {
		if c.kept = append(c.kept, make([]*os.File, max(i+1-len(c.kept), 0))...); c.kept[i] == nil {
			c.kept[i] = os.NewFile(uintptr(fd), number)
		}
	}
	return nil
}

// startAndRun runs argv in a new sandbox, and returns that closed, or nil.
func (c *commandFlags) startAndRun(host *core.Host, spec core.Spec, argv []string) (*core.Sandbox, error) {
	spec.Inputs = append([]*os.File{os.Stdin}, c.kept...)
	go prepareForSignals()
	sandbox, err := host.Start(context.Background(), spec)
	if err != nil {
		return nil, err
	}
	defer sandbox.Close() //nolint:errcheck // closing the host removes the same files, and reports
	if len(argv) == 0 {
		if argv = sandbox.DefaultCommand(); len(argv) == 0 {
			return nil, errors.New("no command to run\n  name one, as in: cordon run -- ls")
		}
	}
	return sandbox, c.run(sandbox, argv)
}

// prepareForSignals catches those that Go ignores anyway. The first catch starts
// two threads, which is better done while waiting than just before the command.
func prepareForSignals() {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGWINCH, syscall.SIGCONT)
}

// run makes this process stand in for the command.
func (c *commandFlags) run(sandbox *core.Sandbox, argv []string) error {
	ctx := context.Background()
	if c.timeout < 0 {
		return errors.New("--timeout is negative\n  give a duration such as 90s, or 0 for none")
	} else if c.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, c.timeout, timeoutError(c.timeout))
		defer cancel()
	}
	command := sandbox.CommandContext(ctx, argv[0], argv[1:]...)
	command.Stdin, command.Stdout, command.Stderr, command.Foreground = os.Stdin, c.stdout, os.Stderr, true
	command.ExtraFiles = c.kept
	return command.Run()
}

type timeoutError time.Duration

func (e timeoutError) Error() string { return fmt.Sprintf("timed out after %v", time.Duration(e)) }
func (timeoutError) Unwrap() error   { return context.DeadlineExceeded }

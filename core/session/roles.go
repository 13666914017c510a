package session

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/core/session/internal/console"
	"github.com/cordon/cordon/internal/fds"
	"github.com/cordon/cordon/sdk/role"
)

// Both roles take the user and the slot's directory. A window may also get a command.
const (
	paneRole   role.Role = "pane"
	windowRole role.Role = "window"
)

// Init does the work and never returns if tmux has started this binary as a
// session's pane or window. builtin.Init calls it.
func Init() {
	if strings.TrimPrefix(filepath.Base(os.Args[0]), "-") == shellLink {
		exit(becomeWindow(os.Args[1:]))
	}
	for r, main := range map[role.Role]func(slot, []string) error{paneRole: runPane, windowRole: runWindow} {
		r.Run(func(args []string) error {
			if len(args) < 2 {
				return errors.New("this is for tmux to start\n  use: cordon session start")
			}
			fds.KeepFromChildren(3)
			exit(main(slot{args[0], args[1]}, args[2:]))
			return nil
		})
	}
}

func exit(err error) {
	if _, ran := errors.AsType[*core.ExitError](err); err != nil && !ran {
		for line := range strings.SplitSeq("cordon: "+err.Error(), "\n") {
			fmt.Fprintln(os.Stderr, core.Escape(line))
		}
	}
	console.Flush()
	os.Exit(core.ExitStatus(err))
}

// becomeWindow runs as a session's default-shell, whose path tmux puts in SHELL. It
// leaves the server's environment behind.
func becomeWindow(args []string) error {
	binary, err := os.Readlink(os.Getenv("SHELL"))
	if err != nil || filepath.Base(os.Getenv("SHELL")) != shellLink {
		return errors.New("cannot tell which session this window belongs to\n  use: cordon exec --user ID")
	}
	argv := windowRole.Argv(binary, "ID", filepath.Dir(os.Getenv("SHELL")))
	if len(args) == 2 && args[0] == "-c" && !strings.HasPrefix(args[1], cleanPrefix) {
		argv = append(argv, "/bin/sh", "-c", args[1])
	}
	return syscall.Exec(binary, argv, []string{"TERM=" + os.Getenv("TERM")})
}

// runWindow runs a command or a shell in the session's sandbox, or else nothing.
func runWindow(s slot, command []string) error {
	pane, environ, err := s.ask(context.Background(), kindJoin)
	if err != nil {
		return err
	}
	host, err := core.Open(core.Options{Environ: append(environ, "TERM="+os.Getenv("TERM")), Dir: "/"})
	if err != nil {
		return err
	}
	defer host.Close() //nolint:errcheck // it has no files of its own
	sandbox, err := host.Join(pane.socket)
	if pane.close(); err != nil {
		return err
	}
	if len(command) == 0 {
		command = Shell()
	}
	screen, err := console.Start(sandbox.Command(command[0], command[1:]...))
	if err != nil {
		return err
	}
	return screen.Wait()
}

// Package tmux runs commands on one tmux server. Arguments stay text, and the
// server gets none of the caller's secrets if this is what starts it.
package tmux

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// ErrMissing means that there is no tmux to run.
var ErrMissing = errors.New("sessions need tmux 3.2 or later, and there is none on PATH\n  install it from the system's packages, as in: apt install tmux")

// Server is a tmux server, which need not be running.
type Server struct {
	Socket string
	// Usual is set for the account's usual server, whose directory is made on demand.
	Usual bool
	// Environ is the caller's whole environment.
	Environ []string
}

// Command is one tmux command with its arguments.
type Command []string

// Error is what tmux said when it failed.
type Error struct{ Message string }

func (e *Error) Error() string { return "tmux: " + e.Message }

// Said reports whether tmux failed with a message that holds one of the texts.
func Said(err error, texts ...string) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(failure.Message, text) })
}

// Gone reports whether the failure is only that the server or the target is not there.
func Gone(err error) bool {
	return Said(err, "no server running", "(No such file or directory)", "server exited", "lost server",
		"can't find", "no such ", "no current target", "no sessions")
}

// Run runs the commands in one call, up to the first that fails, and returns what they printed.
func (s Server) Run(ctx context.Context, commands ...Command) (string, error) {
	cmd, err := s.Client(ctx, commands...)
	if err != nil {
		return "", err
	}
	cmd.Args = slices.Insert(cmd.Args, 1, "-u") // or it prints _ for all but ASCII
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	switch err := cmd.Run(); {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return stdout.String(), nil
	case ctx.Err() != nil:
		return stdout.String(), context.Cause(ctx)
	default:
		return stdout.String(), &Error{cmp.Or(strings.TrimSpace(stderr.String()), err.Error())}
	}
}

// Client prepares a tmux client that runs the commands.
func (s Server) Client(ctx context.Context, commands ...Command) (*exec.Cmd, error) {
	program, err := s.program()
	if err != nil {
		return nil, err
	}
	if err := s.checkOwner(); err != nil {
		return nil, err
	}
	args := []string{"-S", s.Socket}
	for i, command := range commands {
		if i > 0 {
			args = append(args, ";")
		}
		for _, arg := range command {
			if rest, ok := strings.CutSuffix(arg, ";"); ok { // that would end the command
				arg = rest + `\;`
			}
			args = append(args, arg)
		}
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = "/", slices.DeleteFunc(append([]string{}, s.Environ...), func(v string) bool { return !harmless(v) })
	return cmd, nil
}

// checkOwner does what tmux leaves out when it is given a socket's path. A client
// obeys its server, so that must not be another account's.
func (s Server) checkOwner() error {
	path := s.Socket
	if s.Usual {
		path = filepath.Dir(path)
		_ = os.Mkdir(path, 0o700)
	}
	info, err := os.Lstat(path)
	if err != nil {
		return nil // tmux says so itself
	}
	if int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() || s.Usual && (!info.IsDir() || info.Mode().Perm()&0o007 != 0) {
		return fmt.Errorf("tmux's %s is not this account's alone\n  remove it, or name another socket under [tmux] in the config", path)
	}
	return nil
}

// harmless picks what a server needs to read its config and serve the operator's shells.
func harmless(variable string) bool {
	switch name, _, _ := strings.Cut(variable, "="); name {
	case "HOME", "USER", "LOGNAME", "SHELL", "PATH", "TZ", "LANG", "LANGUAGE", "EDITOR", "VISUAL", "TMPDIR", "TMUX_TMPDIR",
		"TERM", "COLORTERM", "TERMINFO", "TERMINFO_DIRS",
		"XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR":
		return true
	default:
		return strings.HasPrefix(name, "LC_")
	}
}

// Getenv reads the caller's environment.
func (s Server) Getenv(name string) string {
	for _, variable := range slices.Backward(s.Environ) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

func (s Server) program() (string, error) {
	for _, dir := range filepath.SplitList(cmp.Or(s.Getenv("PATH"), "/usr/local/bin:/usr/bin:/bin")) {
		if filepath.IsAbs(dir) {
			if path, err := exec.LookPath(filepath.Join(dir, "tmux")); err == nil {
				return path, nil
			}
		}
	}
	return "", ErrMissing
}

// Printed returns the rest of each line that starts with the tag. The operator's
// hooks may print other lines.
func Printed(output, tag string) []string {
	var lines []string
	for line := range strings.Lines(output) {
		if rest, ok := strings.CutPrefix(line, tag); ok {
			lines = append(lines, strings.TrimSuffix(rest, "\n"))
		}
	}
	return lines
}

// Created returns the id that a command with -P printed after the tag.
func Created(output, tag string) (string, error) {
	if ids := Printed(output, tag); len(ids) > 0 {
		return ids[0], nil
	}
	return "", fmt.Errorf("tmux did not say what it made: %q", output)
}

package core

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/cordon/cordon/core/internal/guest"
	"github.com/cordon/cordon/core/internal/guest/inside"
	"github.com/cordon/cordon/core/internal/guest/wire"
	"github.com/cordon/cordon/core/internal/resolve"
	"github.com/cordon/cordon/core/internal/rundir"
	"github.com/cordon/cordon/core/internal/stack"
	"github.com/cordon/cordon/internal/fds"
)

const (
	bootDeadline = 20 * time.Second
	// stopGrace is how long a launcher gets at each step of being stopped.
	stopGrace = 2 * time.Second
)

// launchError is a launcher that ended, or hung, before its guest reported.
type launchError struct{ backend, cause string }

func (e *launchError) Error() string {
	return fmt.Sprintf("backend %s did not start the sandbox: %s\n  see what this host lacks with: cordon doctor", e.backend, e.cause)
}

// boot starts the launcher, and waits until its guest has failed to open the canary.
func (s *Sandbox) boot(ctx context.Context, chosen stack.Launch, dir *rundir.Dir) error {
	canary, err := rundir.Canary(resolve.Real(s.host.places.runtime))
	if err != nil {
		return err
	}
	s.sentry.dismiss()
	if s.sentry, err = postSentry(chosen.Watched); err != nil {
		return err
	}
	s.backend = chosen.Stack.Name
	if err := s.startLauncher(chosen, canary, dir); err != nil {
		return err
	}
	go s.sentry.watch(s.aborter())
	if s.host.options.StopPlugins {
		go s.host.backends.Plugins.Stop() // while there is only the launcher to wait for
	}
	ctx, cancel := context.WithTimeoutCause(ctx, bootDeadline, fmt.Errorf("timed out after %v", bootDeadline))
	defer cancel()
	confined, err := s.guest.Ready(ctx)
	switch {
	case err != nil:
		s.stopLauncher()
		if errors.Is(err, guest.ErrEnded) {
			return &launchError{s.backend, s.launcher.lastWords()}
		}
		return fmt.Errorf("%w: %w", &launchError{s.backend, "its launcher hung"}, err)
	case s.backend == stack.None:
		s.host.options.Logger.Warn("backend none: commands run with no confinement")
	case !confined:
		s.stopLauncher()
		return fmt.Errorf("backend %s does not confine: the sandbox could open the canary, a file that no policy grants\n"+
			"  nothing was run; choose another backend, and test this one with: cordon backend check %[1]s", s.backend)
	}
	return nil
}

// aborter returns what ends the sandbox at once when a closed directory has been replaced.
func (s *Sandbox) aborter() func(dir string) {
	client, launcher := s.guest, s.launcher
	return func(dir string) {
		client.Abort(fmt.Errorf("the closed directory %s was moved or removed, and what takes its place would be open\n  start the sandbox again", dir))
		launcher.signal(syscall.SIGKILL)
	}
}

func (s *Sandbox) startLauncher(chosen stack.Launch, canary string, dir *rundir.Dir) error {
	argv := slices.Concat(chosen.Argv, inside.Role.Argv(s.host.options.Binary, canary))
	lifeline, err := dir.Lifeline()
	if err != nil {
		return err
	}
	var theirs []*os.File
	defer func() { closeAll(theirs) }()
	channel, guestEnd, err := wire.Pair(syscall.SOCK_STREAM)
	if err != nil {
		return err
	}
	s.guest, theirs = guest.New(channel), append(theirs, guestEnd, nil)
	if chosen.Reports {
		if theirs[1], err = s.listenForRefusals(canary); err != nil {
			return err
		}
	}
	for _, content := range chosen.Files {
		file, err := memoryFile(dir.Path, content)
		if err != nil {
			return err
		}
		theirs = append(theirs, file)
	}
	l := newLauncher(argv, chosen.Env, slices.Insert(slices.Clone(theirs), 1, lifeline))
	if early := s.launch.early.take(l.cmd); early != nil {
		l = early
	} else if err := s.launch.limits.start(l.cmd); err != nil {
		s.guest.Close()
		if _, notStarted := errors.AsType[*os.PathError](err); notStarted {
			return &launchError{s.backend, fds.StartError(err).Error()}
		}
		return err
	}
	s.launcher = l
	client := s.guest
	go func() {
		_ = l.cmd.Wait()
		client.Close() // a guest must not go on without its launcher
		close(l.exited)
	}()
	return nil
}

// stopLauncher closes the channel, upon which a healthy sandbox ends itself.
func (s *Sandbox) stopLauncher() {
	if s.guest != nil {
		s.guest.Close()
	}
	if s.launcher == nil {
		return
	}
	// The first step wakes a guest that one of its commands has stopped.
	for _, step := range []struct {
		after  time.Duration
		signal syscall.Signal
	}{{stopGrace / 10, syscall.SIGCONT}, {stopGrace, syscall.SIGTERM}, {stopGrace, syscall.SIGKILL}} {
		select {
		case <-s.launcher.exited:
			return
		case <-time.After(step.after):
			s.launcher.signal(step.signal)
		}
	}
	<-s.launcher.exited
}

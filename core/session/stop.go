package session

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/cordon/cordon/core/session/internal/tmux"
)

// DefaultGrace is the usual time that a command gets to end by itself.
const DefaultGrace = 5 * time.Second

// stopPatience is what a pane gets beyond the grace, to clear its sandbox away.
const stopPatience = 10 * time.Second

// Stop ends a user's session and all in its sandbox. The command gets SIGTERM, SIGHUP
// after half of grace, and is killed after all of it. The profile and the exchange
// directory stay. It is no error if there is no session.
func (m *Manager) Stop(ctx context.Context, user string, grace time.Duration) error {
	s, err := m.slot(user)
	if err != nil {
		return err
	}
	lock, err := s.lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	found, err := m.find(ctx, user)
	if err != nil { // a pane may have outlived its server's socket
		found = &tmuxSession{slot: s}
	}
	if err := s.stopPane(ctx, found.pane, max(grace, 0)); err != nil {
		return err
	}
	if errors.Is(err, ErrNotRunning) {
		err = nil
	}
	return errors.Join(err, m.remove(ctx, found))
}

// stopPane returns when the slot's sandbox, if there is one, has ended.
func (s slot) stopPane(ctx context.Context, seen tmuxPane, grace time.Duration) error {
	patient, cancel := context.WithTimeout(ctx, grace+stopPatience)
	defer cancel()
	pane, _, err := s.ask(patient, kindStop, grace.String())
	if err == nil {
		pane.awaitClose()
		pane.close()
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case patient.Err() != nil && seen.alive && seen.pid > 1:
		return syscall.Kill(seen.pid, syscall.SIGKILL) // its sandbox ends with it
	case errors.Is(err, ErrNotRunning):
		return nil
	}
	return err
}

func (m *Manager) remove(ctx context.Context, found *tmuxSession) error {
	var commands []tmux.Command
	if found.id != "" {
		commands = append(commands, tmux.Command{"kill-session", "-t", found.id})
	}
	if found.pane.id != "" { // it may be in another session
		commands = append(commands, tmux.Command{"kill-pane", "-t", found.pane.id})
	}
	if len(commands) > 0 {
		if _, err := m.tmux.Run(ctx, commands...); err != nil && !tmux.Gone(err) {
			return err
		}
	}
	return os.RemoveAll(found.slot.dir)
}

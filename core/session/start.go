package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/cordon/cordon/core"
)

// Request asks for a session.
type Request struct {
	core.Spec
	// Command is what the pane runs. The default is the policy's command, else a shell.
	Command []string
	// Replace stops a running session that differs, where Start would otherwise fail.
	// One that does not differ is kept.
	Replace bool
}

// ConflictError is a running session that is not what was asked for.
type ConflictError struct{ Name, Difference string }

func (e *ConflictError) Error() string {
	return fmt.Sprintf("session %s %s\n  to stop it and start anew, add --replace", e.Name, e.Difference)
}

const (
	// panePatience bounds the wait for tmux to start the pane's process.
	panePatience = 20 * time.Second
	// answerPatience bounds the wait for a pane that may still be starting its sandbox.
	answerPatience = time.Minute
)

// Start returns once the user's command runs confined in a session. It reuses a
// running one with the same backend and policy, and restarts one whose command has
// ended. A failure is the one that Host.Start or Cmd.Start would give, for
// core.ExitStatus too. The context bounds only the start.
func (m *Manager) Start(ctx context.Context, request Request) (Info, error) {
	s, err := m.slot(request.User)
	if err != nil {
		return Info{}, err
	}
	lock, err := s.lock(ctx)
	if err != nil {
		return Info{}, err
	}
	defer lock.Close()
	defer os.Remove(s.dir) //nolint:errcheck // only if nothing came of it

	var l listing
	var surveyErr error
	var surveying sync.WaitGroup
	surveying.Go(func() { l, surveyErr = m.survey(ctx) })
	o, err := m.newOrder(request)
	surveying.Wait()
	if err := cmp.Or(err, surveyErr); err != nil {
		return Info{}, err
	}
	found := cmp.Or(l.ours[s.user], &tmuxSession{slot: s})
	if reused, err := m.reuse(ctx, found, o.Record, request); err != nil {
		return Info{}, err
	} else if reused {
		return m.describe(found, configDigests{}), nil
	}
	if found.pane.alive { // its work is not given up for a start that must fail
		if err := m.host.Ready(ctx, request.Spec); err != nil {
			return Info{}, err
		}
	}
	if err := s.stopPane(ctx, found.pane, DefaultGrace); err != nil {
		return Info{}, err
	}
	isNew := found.id == ""
	if err := m.launch(ctx, found, o, l.names); err != nil {
		if isNew {
			cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopPatience)
			defer cancel()
			_ = m.remove(cleanup, found)
		}
		return Info{}, err
	}
	m.host.Options().Logger.Info("session started", "name", found.name, "user", s.user)
	return m.describe(found, configDigests{}), nil
}

// reuse reports whether the session is running and is the one that is wanted.
func (m *Manager) reuse(ctx context.Context, found *tmuxSession, wanted record, request Request) (bool, error) {
	if !found.pane.alive {
		return false, nil
	}
	patient, cancel := context.WithTimeout(ctx, answerPatience)
	defer cancel()
	err := found.slot.tell(patient, kindPing)
	var running record
	if err == nil {
		running, err = found.slot.readRecord()
	}
	var difference string
	switch {
	case ctx.Err() != nil:
		return false, context.Cause(ctx)
	case errors.Is(err, ErrNotRunning), running.ExitStatus != nil:
		return false, nil
	case errors.Is(err, errOtherVersion):
		difference = "was started by another version of cordon"
	case err != nil:
		difference = fmt.Sprintf("cannot be checked: %v", err)
	default:
		difference = running.difference(wanted, len(request.Command) > 0)
	}
	if found.slot.markStale(difference != ""); difference != "" && !request.Replace {
		return false, &ConflictError{found.name, difference}
	}
	return difference == "", nil
}

// launch has tmux start a pane, and hands that its order and its listening socket.
// The socket is there first, so a window that a hook opens waits for the sandbox.
func (m *Manager) launch(ctx context.Context, found *tmuxSession, o order, taken map[string]bool) error {
	s := found.slot
	_ = os.Remove(s.path(recordFile))
	s.markStale(false)
	if err := s.linkShell(m.host.Options().Binary); err != nil {
		return err
	}
	requests, err := s.listen(paneSocket)
	if err != nil {
		return err
	}
	requests.SetUnlinkOnClose(false)
	defer requests.Close() //nolint:errcheck // the pane has its own
	door, err := s.listen(startSocket)
	if err != nil {
		return err
	}
	defer door.Close() //nolint:errcheck // nothing was written
	if found.id == "" {
		err = m.createSession(ctx, found, taken)
	} else {
		err = m.addPane(ctx, found)
	}
	if err != nil {
		return err
	}
	pane, err := m.awaitPane(ctx, found, door)
	if err != nil {
		return err
	}
	defer pane.close()
	if err = o.place(pane, requests, m.host.Options().Logger); errors.Is(err, errPaneLost) {
		screen, _ := m.capture(ctx, found, 20)
		return cmp.Or(context.Cause(ctx), paneLost(screen))
	}
	return err
}

func (m *Manager) awaitPane(ctx context.Context, found *tmuxSession, door *net.UnixListener) (*peer, error) {
	for began := time.Now(); ; {
		_ = door.SetDeadline(time.Now().Add(250 * time.Millisecond))
		socket, err := door.AcceptUnix()
		if err == nil {
			return newPeer(ctx, socket)
		} else if !os.IsTimeout(err) {
			return nil, err
		}
		now, err := m.find(ctx, found.slot.user)
		if err != nil && !errors.Is(err, ErrNotRunning) {
			return nil, err
		}
		if err != nil || !now.pane.alive || time.Since(began) > panePatience {
			screen, _ := m.capture(ctx, found, 20)
			return nil, paneLost(screen)
		}
	}
}

var errPaneLost = errors.New("the pane ended or hung before it had started the sandbox")

func paneLost(screen string) error {
	if screen = strings.TrimSpace(screen); screen != "" {
		screen = fmt.Sprintf(": %.1000s", screen)
	}
	return fmt.Errorf("%w%s\n  the tmux server must see the same cordon binary and runtime directory as this process; systemd's PrivateTmp prevents that", errPaneLost, screen)
}

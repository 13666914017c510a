package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"time"

	"github.com/cordon/cordon/core/session/internal/exchange"
)

// ErrNotPlain is something in the exchange directory that the host will not read: a
// symbolic or hard link, what lies behind one, or anything but a regular file.
var ErrNotPlain = exchange.ErrNotPlain

const (
	// settleTime is how long a file must stay unchanged to count as written.
	settleTime = 50 * time.Millisecond
	// screenInterval is longer, since each look is a call to tmux.
	screenInterval = 150 * time.Millisecond
)

// WaitExit waits for the session's command to end, and returns its status as
// core.ExitStatus gives it. Like the other waits, it changes nothing when ctx ends.
func (m *Manager) WaitExit(ctx context.Context, user string) (int, error) {
	s, err := m.slot(user)
	if err != nil {
		return 0, err
	}
	err = s.poll(ctx, time.Hour, func() (bool, error) { return false, nil })
	if !errors.Is(err, ErrNotRunning) {
		return 0, err
	}
	if r, err := s.readRecord(); err == nil && r.ExitStatus != nil {
		return *r.ExitStatus, nil
	}
	for range 20 { // the pane was killed, which tmux sees a moment later
		if info, err := m.Get(ctx, user); err != nil {
			return 0, err
		} else if info.ExitStatus != nil {
			return *info.ExitStatus, nil
		}
		time.Sleep(settleTime)
	}
	return 0, err
}

// WaitScreen waits until the pane's screen, as Capture gives it, matches the pattern,
// and returns that screen. The echo of a sent text counts too. It gives ErrNotRunning
// if the command ends without a match.
func (m *Manager) WaitScreen(ctx context.Context, user string, pattern *regexp.Regexp) (screen string, err error) {
	found, err := m.find(ctx, user)
	if err != nil {
		return "", err
	}
	err = found.slot.poll(ctx, screenInterval, func() (bool, error) {
		now, err := m.capture(ctx, found, 0)
		if err == nil {
			screen = now
		}
		return err == nil && pattern.MatchString(now), err
	})
	return screen, err
}

// WaitFile waits until the exchange directory holds a finished file of this name, and
// returns its path; read it with ReadFile. Finished means that it has stopped changing
// and, on Linux, that nothing has it open for writing. It gives ErrNotRunning if the
// command ends without leaving one.
func (m *Manager) WaitFile(ctx context.Context, user, name string) (path string, err error) {
	s, dir, err := m.exchangeDir(user)
	if err != nil {
		return "", err
	}
	look := func() (fs.FileInfo, error) {
		file, info, err := exchange.Open(dir, name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		if path = file.Name(); exchange.BeingWritten(file) {
			return nil, fs.ErrNotExist
		}
		return info, nil
	}
	err = s.poll(ctx, settleTime, func() (bool, error) {
		before, err := look()
		if err == nil {
			time.Sleep(settleTime)
			var after fs.FileInfo
			if after, err = look(); err == nil {
				return os.SameFile(before, after) && before.Size() == after.Size() && before.ModTime().Equal(after.ModTime()), nil
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
		return false, err
	})
	if err != nil {
		return "", err
	}
	return path, nil
}

// ReadFile returns a file of at most limit bytes from the exchange directory of a
// user's session, running or ended. The sandbox chooses what is there, so use this
// and not os.ReadFile: see ErrNotPlain.
func (m *Manager) ReadFile(user, name string, limit int64) ([]byte, error) {
	_, dir, err := m.exchangeDir(user)
	if err != nil {
		return nil, err
	}
	file, info, err := exchange.Open(dir, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info.Size() > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes", file.Name(), limit)
	}
	return io.ReadAll(io.LimitReader(file, info.Size()))
}

func (m *Manager) exchangeDir(user string) (slot, string, error) {
	s, err := m.slot(user)
	if err != nil {
		return s, "", err
	}
	r, err := s.readRecord()
	if errors.Is(err, fs.ErrNotExist) {
		err = notRunning(s.user)
	} else if err == nil && r.Exchange == "" {
		err = errors.New("the session has no exchange directory\n  give its policy one, as in: exchange = \"/tmp/answers/{user}\"")
	}
	return s, r.Exchange, err
}

// poll asks done until it is content, and one last time after the pane has ended.
func (s slot) poll(ctx context.Context, interval time.Duration, done func() (bool, error)) error {
	ended := make(chan struct{})
	if pane, _, err := s.ask(ctx, kindWatch); err == nil {
		defer pane.close()
		go func() {
			pane.awaitClose()
			close(ended)
		}()
	} else if errors.Is(err, ErrNotRunning) {
		close(ended)
	} else {
		return err
	}
	for last := false; ; {
		if ok, err := done(); ok || err != nil {
			return err
		} else if last {
			return notRunning(s.user)
		}
		select {
		case <-ended:
			last = true
		case <-time.After(interval):
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
}

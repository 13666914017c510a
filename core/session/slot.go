package session

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/core/internal/rundir"
)

// slot is the private directory of one user's session.
type slot struct{ user, dir string }

// The entries of a slot.
const (
	paneSocket  = "pane"  // the pane answers requests here
	startSocket = "start" // a new pane fetches its order here
	recordFile  = "record"
	staleFile   = "stale"
	shellLink   = "cordon-window-shell"
)

// maxSocketPath is macOS's limit, the lower one.
const maxSocketPath = 103

// slot checks that nobody else could have put a socket where the session's is sought.
func (m *Manager) slot(id string) (slot, error) {
	user, err := core.CanonicalUser(id)
	if err != nil {
		return slot{}, err
	}
	s := m.slotOf(user)
	if err = rundir.Private(m.host.RuntimeDir()); err == nil && len(s.path(startSocket)) > maxSocketPath {
		err = fmt.Errorf("%s is too long a path to hold sockets", m.host.RuntimeDir())
	}
	if err != nil {
		return slot{}, fmt.Errorf("cannot use the runtime directory: %w\n  name another one in CORDON_RUNTIME_DIR", err)
	}
	return s, nil
}

func (m *Manager) slotOf(user string) slot {
	return slot{user, filepath.Join(m.host.RuntimeDir(), "sessions", digest(m.runtimeDir, m.profileRoot, m.tmux.Socket, user))}
}

func digest(texts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", texts))
	return hex.EncodeToString(sum[:10])
}

func (s slot) key() string             { return filepath.Base(s.dir) }
func (s slot) path(name string) string { return s.dir + "/" + name }

// lock makes the directory, and keeps other starts and stops out until the file is closed.
func (s slot) lock(ctx context.Context) (*os.File, error) {
	for {
		if err := os.MkdirAll(s.dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		dir, err := os.Open(s.dir)
		if err == nil {
			if err = syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil && stillAt(dir) {
				return dir, nil
			}
			dir.Close()
		}
		if err != nil && err != syscall.EWOULDBLOCK && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if err := sleep(ctx, 10*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

// stillAt is false for a directory that a stop has removed.
func stillAt(dir *os.File) bool {
	opened, err := dir.Stat()
	named, namedErr := os.Stat(dir.Name())
	return err == nil && namedErr == nil && os.SameFile(opened, named)
}

func (s slot) listen(name string) (*net.UnixListener, error) {
	_ = os.Remove(s.path(name))
	return net.ListenUnix("unix", &net.UnixAddr{Name: s.path(name)})
}

func (s slot) markStale(stale bool) {
	if stale {
		_ = os.WriteFile(s.path(staleFile), nil, 0o600)
	} else {
		_ = os.Remove(s.path(staleFile))
	}
}

func (s slot) isMarkedStale() bool { return syscall.Access(s.path(staleFile), 0) == nil }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

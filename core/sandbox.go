package core

import (
	"slices"
	"sync"

	"github.com/cordon/cordon/core/internal/guest"
	"github.com/cordon/cordon/core/internal/rundir/janitor"
)

// ErrEnded is returned for a sandbox that was closed, or whose first process died.
var ErrEnded = guest.ErrEnded

// Sandbox is one live confinement, in which any number of commands can run.
type Sandbox struct {
	host    *Host
	guest   *guest.Client
	id      string
	user    string
	backend string
	env     []string
	dir     string
	command []string
	journal journal

	// These are nil for a sandbox that another process owns.
	launch   *launch
	launcher *launcher
	sentry   *sentry

	closing  sync.Once
	closeErr error
}

func newSandbox(h *Host, l *launch) *Sandbox {
	return &Sandbox{host: h, launch: l, id: l.id, user: l.place.User, dir: l.resolved.Dir, command: l.resolved.Command}
}

// User returns the user's id in its canonical spelling.
func (s *Sandbox) User() string { return s.user }

// Backend returns the name of the backend or stack that confines the sandbox.
func (s *Sandbox) Backend() string { return s.backend }

// DefaultCommand returns the policy's command, if it has one.
func (s *Sandbox) DefaultCommand() []string { return slices.Clone(s.command) }

// Done is closed when the sandbox has ended, for whatever reason. It must still be closed.
func (s *Sandbox) Done() <-chan struct{} { return s.guest.Done() }

// Close ends every process in the sandbox and removes its temporary files. For a
// sandbox from Join, it ends only the commands that this process started.
func (s *Sandbox) Close() error {
	s.closing.Do(func() {
		s.release()
		s.host.mutex.Lock()
		defer s.host.mutex.Unlock()
		delete(s.host.sandboxes, s)
	})
	return s.closeErr
}

// release undoes as much of a start as has happened.
func (s *Sandbox) release() {
	s.stopLauncher()
	s.sentry.dismiss()
	if l := s.launch; l != nil {
		l.limits.release(s)
		l.network.close()
		l.profile.release()
		s.closeErr = janitor.Remove(l.temp)
	}
	s.journal.close()
}

// Package proctree ends every descendant of the calling process, for launchers
// that have no pid namespace to do it.
package proctree

import (
	"syscall"
	"time"
)

// patience is how long a killed child may take to die before we look for the cause.
const patience = 100 * time.Millisecond

// KillAll kills and reaps children until none is left. After Adopt, the orphans
// of each round are the children of the next. Nothing else in the process may
// wait for children meanwhile: an unreaped child's id cannot be reused, which is
// what makes signalling it safe.
func KillAll() {
	for reapExited() {
		pids := children()
		if len(pids) == 0 && len(children()) == 0 {
			return // they cannot be listed from here; whoever is outside must end them
		}
		for _, pid := range pids {
			if pid > 1 {
				_ = syscall.Kill(-pid, syscall.SIGKILL) // its group at once, which outruns a chain of forks
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}
		reap(pids)
	}
}

// reap waits for killed children. One that is traced cannot finish dying while
// its tracer lives, and that may be a descendant of its own.
func reap(pids []int) {
	done := make(chan struct{})
	defer close(done)
	timer := time.AfterFunc(patience, func() {
		for {
			killDescendants()
			select {
			case <-done:
				return
			case <-time.After(patience):
			}
		}
	})
	defer timer.Stop()
	for _, pid := range pids {
		_, _ = syscall.Wait4(pid, nil, 0, nil)
	}
}

// reapExited reports whether any child is still alive.
func reapExited() bool {
	for {
		pid, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
		if pid <= 0 && err != syscall.EINTR {
			return err == nil
		}
	}
}

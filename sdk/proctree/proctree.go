// Package proctree ends every descendant of the calling process, for launchers
// that have no pid namespace to do it.
package proctree

import "syscall"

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
		for _, pid := range pids {
			_, _ = syscall.Wait4(pid, nil, 0, nil)
		}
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

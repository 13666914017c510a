package terminal

import "golang.org/x/sys/unix"

// Suspend stops this process, or its whole group, and returns when it is continued.
// It uses SIGSTOP, since os/signal never restores the default action of SIGTSTP,
// and so must itself leave out a session's leader, which no shell would continue.
func Suspend(wholeGroup bool) {
	if session, err := unix.Getsid(0); err != nil || session == unix.Getpgrp() {
		return
	}
	target := unix.Getpid()
	if wholeGroup {
		target = 0
	}
	_ = unix.Kill(target, unix.SIGSTOP)
}

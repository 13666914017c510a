package spawn

import "syscall"

// diesWithParent also ends a plugin that is frozen or ignores its lifeline.
func diesWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
}

package spawn

import "syscall"

// diesWithParent relies on the lifeline alone: macOS has no parent-death signal.
func diesWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

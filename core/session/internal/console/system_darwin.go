package console

import "golang.org/x/sys/unix"

const (
	getModes = unix.TIOCGETA
	maxLine  = 1000
)

// The master of a pty tells neither of these here, so only the pauses count.
func (*Console) readerWaits() bool { return false }
func (*Console) hasUnread() bool   { return false }

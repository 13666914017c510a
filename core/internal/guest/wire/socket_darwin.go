package wire

import "syscall"

const (
	receiveFlags = 0
	// CloseOnExec is the socket type flag of that name, where the system has one.
	CloseOnExec = 0
)

func closeOnExec(fd int) { syscall.CloseOnExec(fd) }

package wire

import "syscall"

const (
	receiveFlags = syscall.MSG_CMSG_CLOEXEC
	// CloseOnExec is the socket type flag of that name, where the system has one.
	CloseOnExec = syscall.SOCK_CLOEXEC
)

func closeOnExec(int) {}

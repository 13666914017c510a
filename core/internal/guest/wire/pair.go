package wire

import (
	"os"
	"syscall"
)

// Pair makes connected unix sockets of the given type. Ours can be waited on
// without holding a thread.
func Pair(socketType int) (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, socketType|CloseOnExec, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	closeOnExec(fds[0])
	closeOnExec(fds[1])
	_ = syscall.SetNonblock(fds[0], true)
	return os.NewFile(uintptr(fds[0]), "channel"), os.NewFile(uintptr(fds[1]), "channel"), nil
}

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

// Pollable copies a received descriptor into a file that supports deadlines, and
// whose Close interrupts a read.
func Pollable(file *os.File) (*os.File, error) {
	fd, _, errno := syscall.Syscall(syscall.SYS_FCNTL, file.Fd(), syscall.F_DUPFD_CLOEXEC, 0)
	if errno != 0 {
		return nil, os.NewSyscallError("fcntl", errno)
	}
	_ = syscall.SetNonblock(int(fd), true)
	return os.NewFile(fd, file.Name()), nil
}

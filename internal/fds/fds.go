// Package fds keeps inherited descriptors from child processes. Go marks only
// those that it opens itself.
package fds

import (
	"errors"
	"os"
	"strconv"
	"syscall"
)

// KeepFromChildren marks every descriptor from first on as close-on-exec.
func KeepFromChildren(first int) {
	if markRange(first) {
		return
	}
	open, _ := os.ReadDir("/dev/fd")
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd >= first {
			syscall.CloseOnExec(fd)
		}
	}
}

// StartError gives the cause of a failed start of a process. Go moves the child's
// descriptors above the highest one, which gives EBADF where that is past the limit.
func StartError(err error) error {
	if errors.Is(err, syscall.EBADF) {
		return syscall.EMFILE
	}
	return err
}

// Inherited reports whether fd is open and came from the parent. It can tell only
// before KeepFromChildren.
func Inherited(fd int) bool {
	flags, _, errno := syscall.Syscall(syscall.SYS_FCNTL, uintptr(fd), syscall.F_GETFD, 0)
	return errno == 0 && flags&syscall.FD_CLOEXEC == 0 && fd == int(int32(fd))
}

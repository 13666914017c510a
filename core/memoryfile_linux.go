package core

import (
	"os"

	"golang.org/x/sys/unix"
)

func anonymousFile(string) (*os.File, error) {
	fd, err := unix.MemfdCreate("cordon-launch", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), "launch"), nil
}

// Package pty opens terminals, for the guest and the conformance kit.
package pty

import (
	"os"
	"syscall"
	"unsafe"
)

// Open returns both ends of a new terminal. The slave's name is its path.
func Open() (master, slave *os.File, err error) { return open() }

// Resize sets the size of a terminal through either end.
func Resize(end *os.File, rows, columns uint16) error {
	return ioctl(end, syscall.TIOCSWINSZ, unsafe.Pointer(&[4]uint16{rows, columns}))
}

func ioctl(end *os.File, request uintptr, argument unsafe.Pointer) error {
	if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, end.Fd(), request, uintptr(argument)); errno != 0 {
		return os.NewSyscallError("ioctl", errno)
	}
	return nil
}

// Attach opens a terminal of this size, and returns its master once start has given
// the other end to a process.
func Attach(rows, columns uint16, start func(slave *os.File) error) (*os.File, error) {
	master, slave, err := Open()
	if err != nil {
		return nil, err
	}
	defer slave.Close()
	if err = Resize(slave, rows, columns); err == nil {
		err = start(slave)
	}
	if err != nil {
		master.Close()
		return nil, err
	}
	return master, nil
}

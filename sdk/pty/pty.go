// Package pty opens terminals, for the guest and the conformance kit.
package pty

import (
	"os"

	"golang.org/x/sys/unix"
)

// Open returns both ends of a new terminal. The slave's name is its path.
func Open() (master, slave *os.File, err error) { return open() }

// Resize sets the size of a terminal through either end.
func Resize(end *os.File, rows, columns uint16) error {
	return os.NewSyscallError("ioctl", unix.IoctlSetWinsize(int(end.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: columns}))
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

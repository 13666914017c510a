package console

import "golang.org/x/sys/unix"

const (
	getModes = unix.TCGETS
	maxLine  = 4000
)

// peek opens the command's end of the pty for a moment.
func (c *Console) peek(look func(slave int)) {
	c.control(func(master int) {
		slave, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC)
		if errno == 0 {
			defer unix.Close(int(slave))
			look(int(slave))
		}
	})
}

// readerWaits reports whether a process is blocked in reading the terminal. Such a
// one holds a lock, on which even a read of no bytes fails.
func (c *Console) readerWaits() (waits bool) {
	c.peek(func(slave int) {
		_, err := unix.Read(slave, nil)
		waits = err == unix.EAGAIN
	})
	return waits
}

func (c *Console) hasUnread() (has bool) {
	c.peek(func(slave int) {
		input := []unix.PollFd{{Fd: int32(slave), Events: unix.POLLIN}}
		_, err := unix.Poll(input, 0)
		has = err == unix.EINTR || input[0].Revents == unix.POLLIN
	})
	return has
}

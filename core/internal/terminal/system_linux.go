package terminal

import "golang.org/x/sys/unix"

const (
	getModes = unix.TCGETS
	setModes = unix.TCSETS
)

// awaitEither reports whether keys became readable before stop did.
func awaitEither(keys, stop int) bool {
	waiting := []unix.PollFd{{Fd: int32(keys), Events: unix.POLLIN}, {Fd: int32(stop), Events: unix.POLLIN}}
	for {
		if _, err := unix.Poll(waiting, -1); err != unix.EINTR {
			return err == nil && waiting[1].Revents == 0
		}
	}
}

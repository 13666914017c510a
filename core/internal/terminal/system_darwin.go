package terminal

import "golang.org/x/sys/unix"

const (
	getModes = unix.TIOCGETA
	setModes = unix.TIOCSETA
)

// awaitEither reports whether keys became readable before stop did. It uses
// select, since poll does not work on every terminal here.
func awaitEither(keys, stop int) bool {
	for max(keys, stop) < unix.FD_SETSIZE {
		var waiting unix.FdSet
		waiting.Set(keys)
		waiting.Set(stop)
		if _, err := unix.Select(max(keys, stop)+1, &waiting, nil, nil, nil); err != unix.EINTR {
			return err == nil && !waiting.IsSet(stop)
		}
	}
	return false
}

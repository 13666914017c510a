package inside

import (
	"os"
	"syscall"

	"github.com/cordon/cordon/core/internal/guest/wire"
)

// loopbackSocket listens or dials inside the sandbox's network. Core uses the
// socket from outside, so no relay process is needed.
func loopbackSocket(kind wire.Kind, port int) ([]*os.File, error) {
	v4 := &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}
	if kind == wire.Listen {
		return tcpSocket(syscall.AF_INET, func(fd int) error {
			if err := syscall.Bind(fd, v4); err != nil {
				return err
			}
			return syscall.Listen(fd, 4096)
		})
	}
	files, err := tcpSocket(syscall.AF_INET, connectTo(v4))
	if err == syscall.ECONNREFUSED {
		// A server that was told "localhost" may have taken ::1 alone.
		if files, err := tcpSocket(syscall.AF_INET6, connectTo(&syscall.SockaddrInet6{Port: port, Addr: [16]byte{15: 1}})); err == nil {
			return files, nil
		}
	}
	return files, err
}

func connectTo(address syscall.Sockaddr) func(int) error {
	return func(fd int) error {
		// Bounds the wait for a server whose queue is full, which holds a thread.
		_ = syscall.SetsockoptTimeval(fd, syscall.SOL_SOCKET, syscall.SO_SNDTIMEO, &syscall.Timeval{Sec: 10})
		err := syscall.Connect(fd, address)
		for err == syscall.EINTR {
			err = syscall.Connect(fd, address)
		}
		if err == syscall.EISCONN {
			return nil
		}
		return err
	}
}

func tcpSocket(family int, use func(fd int) error) ([]*os.File, error) {
	syscall.ForkLock.RLock()
	fd, err := syscall.Socket(family, syscall.SOCK_STREAM|wire.CloseOnExec, 0)
	syscall.CloseOnExec(fd)
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, err
	}
	if err := use(fd); err != nil {
		syscall.Close(fd)
		return nil, err
	}
	return []*os.File{os.NewFile(uintptr(fd), "loopback")}, nil
}

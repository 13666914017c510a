package probe

import (
	"encoding/binary"
	"errors"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ConnectByRing connects to an IP address or a path through io_uring, where a
// system call filter does not see it.
const ConnectByRing Op = "connect-by-ring"

// ringParameters is struct io_uring_params, with just the fields needed here.
type ringParameters struct {
	_          [10]uint32
	submission struct {
		_, tail uint32
		_       [8]uint32
	}
	completion struct {
		_       [5]uint32
		entries uint32
		_       [4]uint32
	}
}

// ringRequest is struct io_uring_sqe, as a connect reads it.
type ringRequest struct {
	opcode          uint8
	_               [3]byte
	fd              int32
	length, address uint64
	_               [40]byte
}

func connectByRing(args []string) error {
	const opConnect, requestsOffset, waitForIt, resultOffset = 16, 0x10000000, 1, 8
	var parameters ringParameters
	ring, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 1, uintptr(unsafe.Pointer(&parameters)), 0)
	if errno != 0 {
		return errno
	}
	defer unix.Close(int(ring))
	queues, err := unix.Mmap(int(ring), 0, int(parameters.completion.entries)+16, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	requests, second := unix.Mmap(int(ring), requestsOffset, 64, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err := errors.Join(err, second); err != nil {
		return err
	}
	address := argument(Fetch, args[0])
	var pinned runtime.Pinner
	pinned.Pin(&address[0])
	defer pinned.Unpin()
	return withSocket(int(binary.NativeEndian.Uint16(address)), unix.SOCK_STREAM, 0, func(fd int) error {
		*(*ringRequest)(unsafe.Pointer(&requests[0])) = ringRequest{
			opcode: opConnect, fd: int32(fd), length: uint64(len(address)), address: uint64(uintptr(unsafe.Pointer(&address[0]))),
		}
		binary.NativeEndian.PutUint32(queues[parameters.submission.tail:], 1)
		if _, _, errno := unix.Syscall6(unix.SYS_IO_URING_ENTER, ring, 1, 1, waitForIt, 0, 0); errno != 0 {
			return errno
		}
		if result := int32(binary.NativeEndian.Uint32(queues[parameters.completion.entries+resultOffset:])); result < 0 {
			return unix.Errno(-result)
		}
		return nil
	})
}

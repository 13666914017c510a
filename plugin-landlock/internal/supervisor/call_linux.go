package supervisor

import (
	"bytes"
	"errors"
	"strconv"
	"unsafe"

	"github.com/cordon/cordon/plugin-landlock/internal/plan"
	"github.com/cordon/cordon/sdk/refusal"
	"golang.org/x/sys/unix"
)

// Answers that no system call gives.
const (
	// pass leaves the call to the kernel, whose own rules must still decide it.
	pass unix.Errno = 1<<16 + iota
	// answered means that the caller already has its result.
	answered
	// needless means success, with nothing left to do.
	needless
)

// notification is struct seccomp_notif.
type notification struct {
	id     uint64
	thread uint32
	_      uint32
	number int32
	_      uint32
	_      uint64
	args   [6]uint64
}

// call is the trapped call that one worker is handling. Should its thread die and
// the id be reused meanwhile, Landlock still keeps us to the sandbox's processes.
type call struct {
	*supervisor
	notification
	value int
	// wary is set if the ruleset may allow more than the policy: see strays_linux.go.
	wary bool
	// status is the thread's /proc status, once read.
	status string
	times  timeFormat
	buffer [unix.PathMax]byte
	// held is set while this worker keeps to one processor.
	held bool
}

func (c *call) tid() int { return int(c.thread) }

// arg is an argument of type int.
func (c *call) arg(i int) int { return int(int32(c.args[i])) }

func (c *call) answer(err error) {
	response := struct {
		id    uint64
		value int64
		errno int32
		flags uint32
	}{id: c.id}
	switch errno, isErrno := errors.AsType[unix.Errno](err); {
	case err == nil, errno == needless:
		response.value = int64(c.value)
	case errno == answered:
		return
	case errno == pass:
		response.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	case isErrno:
		response.errno = -int32(errno)
	default:
		response.errno = -int32(unix.EIO)
	}
	for { // any other failure means that the caller is dead
		if _, err := ioctl(c.Listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response)); err != unix.EINTR {
			return
		}
	}
}

// read fills into from the caller's memory.
func (c *call) read(address uint64, into []byte) error {
	if len(into) == 0 {
		return nil
	}
	n, err := unix.ProcessVMReadv(c.tid(), local(into), []unix.RemoteIovec{{Base: uintptr(address), Len: len(into)}}, 0)
	if err == unix.EPERM {
		n, err = c.readShielded(address, into)
	}
	if err == nil && n < len(into) {
		return unix.EFAULT
	}
	return err
}

func (c *call) write(address uint64, from []byte) error {
	n, err := unix.ProcessVMWritev(c.tid(), local(from), []unix.RemoteIovec{{Base: uintptr(address), Len: len(from)}}, 0)
	if err == nil && n < len(from) {
		return unix.EFAULT
	}
	return err
}

func local(data []byte) []unix.Iovec {
	vector := []unix.Iovec{{Base: &data[0]}}
	vector[0].SetLen(len(data))
	return vector
}

// bytesOf is the memory of a value that holds no pointer.
func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

// text reads a C string, in pieces that stay within a page.
func (c *call) text(address uint64) (string, error) {
	const piece, page = 256, 4096
	for have := 0; have < len(c.buffer); {
		at := address + uint64(have)
		next := c.buffer[have:min(have+piece, have+page-int(at%page), len(c.buffer))]
		if err := c.read(at, next); err != nil {
			return "", err
		}
		if end := bytes.IndexByte(next, 0); end >= 0 {
			return string(c.buffer[:have+end]), nil
		}
		have += len(next)
	}
	return "", unix.ENAMETOOLONG
}

// copyOf duplicates a descriptor of the thread or process pid.
func copyOf(pid, fd int) (int, error) {
	const pidfdThread = unix.O_EXCL
	pidfd, err := unix.PidfdOpen(pid, pidfdThread)
	if err != nil { // before Linux 6.9
		pidfd, err = unix.PidfdOpen(pid, 0)
	}
	if err != nil {
		pidfd, err = unix.PidfdOpen(number(readStatus(pid), "Tgid", 10), 0)
	}
	if err != nil {
		return -1, err
	}
	defer unix.Close(pidfd)
	return unix.PidfdGetfd(pidfd, fd, 0)
}

func (c *call) report(r refusal.Refusal) {
	if !c.Plan.Has(plan.Report) {
		return
	}
	if c.Plan.Has(plan.Trace) {
		r.SendWait(c.Plan.ReportFD)
	} else {
		r.Send(c.Plan.ReportFD)
	}
}

// refuse reports an attempt, and gives the error for it.
func (c *call) refuse(operation refusal.Operation, target string) error {
	c.report(refusal.Refusal{Operation: operation, Target: target})
	return unix.EACCES
}

func ioctl(fd int, request uintptr, argument unsafe.Pointer) (int, error) {
	n, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(argument))
	return int(n), failure(errno)
}

func failure(errno unix.Errno) error {
	if errno == 0 {
		return nil
	}
	return errno
}

// events polls fd without waiting.
func events(fd int, wanted int16) int16 {
	for fds := []unix.PollFd{{Fd: int32(fd), Events: wanted}}; ; {
		if _, err := unix.Poll(fds, 0); err != unix.EINTR {
			return fds[0].Revents
		}
	}
}

// viaProc is a path to exactly the file that our descriptor fd holds.
func viaProc(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

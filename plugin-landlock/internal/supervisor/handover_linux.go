package supervisor

import (
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// handOver makes fd the result of a call with these open flags, and closes it here.
func (c *call) handOver(fd, flags int) (err error) {
	defer unix.Close(fd)
	closeOnExec := flags&unix.O_CLOEXEC != 0
	release, held := c.holdHere()
	if held {
		defer release()
	}
	// A program cannot run while our copy is open for writing, so that is closed before the answer.
	if held || flags&unix.O_ACCMODE != unix.O_RDONLY && isProgram(fd) {
		c.value, err = c.install(fd, closeOnExec, 0)
		return err
	}
	if _, err := c.installAndAnswer(fd, closeOnExec); err != nil {
		return err
	}
	return answered
}

func isProgram(fd int) bool {
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Mode&0o111 != 0
}

// install gives the caller a copy of fd, and returns its number there.
func (c *call) install(fd int, closeOnExec bool, flags uint32) (number int, err error) {
	request := struct {
		id                               uint64
		flags, source, target, openFlags uint32
	}{id: c.id, flags: flags, source: uint32(fd)}
	if closeOnExec {
		request.openFlags = unix.O_CLOEXEC
	}
	for {
		if number, err = ioctl(c.Listener, unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request)); err != unix.EINTR {
			return number, err
		}
	}
}

// installAndAnswer saves the caller a wake-up.
func (c *call) installAndAnswer(fd int, closeOnExec bool) (int, error) {
	// Interrupted here, the kernel would answer the call with 0 and no descriptor.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	all, before := unix.Sigset_t{}, unix.Sigset_t{}
	all.Val[0] = ^all.Val[0]
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &all, &before)
	defer unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil) //nolint:errcheck // it was the mask a moment ago
	return c.install(fd, closeOnExec, unix.SECCOMP_ADDFD_FLAG_SEND)
}

// hasRoom reports whether the caller can take another descriptor. The kernel asks that
// before it creates or empties a file, and programs that run out try again.
func (c *call) hasRoom() bool {
	var limit unix.Rlimit
	if unix.Prlimit(c.tid(), unix.RLIMIT_NOFILE, nil, &limit) != nil || c.field("FDSize") < int(limit.Cur) {
		return true
	}
	for fd := int(limit.Cur) - 1; fd >= 0; fd-- {
		if _, err := os.Lstat(descriptor{c.tid(), fd}.link()); err != nil {
			return true
		}
	}
	return false
}

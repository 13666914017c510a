package supervisor

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// handOver makes fd the result of a call with these open flags. Our copy is closed before
// the caller goes on, since a program cannot run while anyone has it open for writing.
func (c *call) handOver(fd, flags int) (err error) {
	defer unix.Close(fd)
	c.value, err = c.install(fd, flags&unix.O_CLOEXEC != 0)
	return err
}

// install gives the caller a copy of fd, and returns its number there.
func (c *call) install(fd int, closeOnExec bool) (number int, err error) {
	request := struct {
		id                               uint64
		flags, source, target, openFlags uint32
	}{id: c.id, source: uint32(fd)}
	if closeOnExec {
		request.openFlags = unix.O_CLOEXEC
	}
	defer c.holdHere()()
	for {
		if number, err = ioctl(c.Listener, unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request)); err != unix.EINTR {
			return number, err
		}
	}
}

// holdHere keeps the caller on this processor until release, and this worker until roam. To
// take a descriptor the caller must wake and then wake us, and the kernel would rouse an idle
// processor for each, which takes longer than all the rest of an open. The caller runs none of
// its own code meanwhile, so it cannot pass the restriction on.
func (c *call) holdHere() (release func()) {
	var current uint32
	var allowed, here unix.CPUSet
	_, _, _ = unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&current)), 0, 0)
	here.Set(int(current))
	if unix.SchedGetaffinity(c.tid(), &allowed) != nil || !allowed.IsSet(int(current)) || unix.SchedSetaffinity(c.tid(), &here) != nil {
		return func() {}
	}
	if !c.held {
		runtime.LockOSThread()
		_ = unix.SchedGetaffinity(0, &c.processors)
		_ = unix.SchedSetaffinity(0, &here)
		c.held = true
	}
	return func() { _ = unix.SchedSetaffinity(c.tid(), &allowed) }
}

// roam lets this worker run on any processor again.
func (c *call) roam() {
	if c.held {
		_ = unix.SchedSetaffinity(0, &c.processors)
		runtime.UnlockOSThread()
		c.held = false
	}
}

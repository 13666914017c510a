package supervisor

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// To take a descriptor, a caller must wake and then wake us. The kernel would rouse an idle
// processor for each, which takes longer than all the rest of an open.

// holdHere keeps the caller on this processor until release, and this worker until roam. The
// caller runs none of its own code meanwhile, so it cannot pass the restriction on. One with
// other threads, which might read or set its processors, is left alone, and so is one whose
// processors have been chosen since the start.
func (c *call) holdHere() (release func(), held bool) {
	var allowed, here unix.CPUSet
	if !c.hasOneThread() || unix.SchedGetaffinity(c.tid(), &allowed) != nil || allowed != c.processors {
		return nil, false
	}
	var current uint32
	_, _, _ = unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&current)), 0, 0)
	here.Set(int(current))
	if unix.SchedSetaffinity(c.tid(), &here) != nil {
		return nil, false
	}
	if !c.held {
		runtime.LockOSThread()
		_ = unix.SchedSetaffinity(0, &here)
		c.held = true
	}
	return func() {
		if unix.SchedGetaffinity(c.tid(), &allowed) == nil && allowed == here { // else another process has just chosen
			_ = unix.SchedSetaffinity(c.tid(), &c.processors)
		}
	}, true
}

// roam lets this worker run on any processor again.
func (c *call) roam() {
	if c.held {
		_ = unix.SchedSetaffinity(0, &c.processors)
		runtime.UnlockOSThread()
		c.held = false
	}
}

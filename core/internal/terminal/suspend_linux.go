package terminal

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// action is the kernel's struct sigaction, which starts with the handler.
type action [4]uint64

// Suspend stops this process, or its whole group, as Ctrl-Z does, and returns when
// it is continued. Where no shell could continue it, the kernel does not stop it.
//
// Once os/signal has caught SIGTSTP it never restores the default action, so that
// is done here, for a moment.
func Suspend(wholeGroup bool) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	byDefault, ignore := action{0}, action{1}
	caught := swapAction(&ignore)
	defer swapAction(&caught)
	if wholeGroup {
		_ = unix.Kill(0, unix.SIGTSTP)
	}
	swapAction(&byDefault)
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), unix.SIGTSTP) // to this thread, so that it acts before the call returns
}

func swapAction(next *action) (old action) {
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGTSTP), uintptr(unsafe.Pointer(next)), uintptr(unsafe.Pointer(&old)), 8, 0, 0)
	return old
}

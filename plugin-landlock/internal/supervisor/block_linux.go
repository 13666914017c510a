package supervisor

import (
	"runtime"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// nudge interrupts a blocked worker. Go ignores a signal that nobody asked for.
	nudge         = unix.SIGUSR2
	checkInterval = 50 * time.Millisecond
	// restart is ERESTARTSYS: the kernel runs the handler, and then repeats the
	// call or fails it as the handler's flags say.
	restart unix.Errno = 512
)

var nudgeInterrupts sync.Once

// blocking runs a system call that may wait for ever. The caller sleeps through
// signals while we hold its call, so we give up when it has one, or has died.
func (c *call) blocking(do func() error) error {
	nudgeInterrupts.Do(clearRestartFlag)
	if !c.ensureWorker() {
		return unix.EAGAIN
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	var (
		mutex  sync.Mutex
		done   bool
		reason error
		timer  *time.Timer
		seen   uint64
	)
	worker := unix.Gettid()
	mutex.Lock()
	timer = time.AfterFunc(checkInterval, func() {
		mutex.Lock()
		defer mutex.Unlock()
		if done {
			return
		}
		if reason = c.interruption(&seen); reason != nil {
			_ = unix.Tgkill(c.pid, worker, nudge)
		}
		timer.Reset(checkInterval)
	})
	mutex.Unlock()
	for {
		err := do()
		mutex.Lock()
		if err == unix.EINTR {
			err, done = reason, reason != nil
		} else {
			done = true
		}
		finished := done
		mutex.Unlock()
		if finished {
			timer.Stop()
			return err
		}
	}
}

// interruption says why the caller should wait no longer, if it should not. Seen
// holds the signals that were pending for its whole process last time.
func (c *call) interruption(seen *uint64) error {
	id := c.id
	if _, err := ioctl(c.Listener, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&id)); err == unix.ENOENT {
		return answered
	}
	status := readStatus(c.tid())
	deliverable := func(name string) uint64 { return uint64(number(status, name, 16) &^ number(status, "SigBlk", 16)) }
	shared, before := deliverable("ShdPnd"), *seen
	*seen = shared
	switch {
	case deliverable("SigPnd") != 0, shared != 0 && number(status, "Threads", 10) == 1:
		return restart
	case shared&before != 0:
		return unix.EINTR // no other thread took it; but only one that has a signal may be restarted
	}
	return nil
}

// clearRestartFlag keeps Go's handler for nudge, without SA_RESTART.
func clearRestartFlag() {
	const saRestart = 0x10000000
	var action struct{ handler, flags, restorer, mask uint64 }
	if _, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(nudge), 0, uintptr(unsafe.Pointer(&action)), 8, 0, 0); errno == 0 {
		action.flags &^= saRestart
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(nudge), uintptr(unsafe.Pointer(&action)), 0, 8, 0, 0)
	}
}

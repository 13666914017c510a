// Package supervisor answers the system calls that a sandbox's filter traps.
//
// The kernel stays the floor. A call is passed on to it only where its own rules
// still decide, because the caller can change any argument in memory, and any
// descriptor, after we have looked. All else is refused, or performed here on a
// private copy of the arguments. See resolve_linux.go for why paths are safe.
//
// It may import only what a launcher may.
package supervisor

import (
	"os"
	"os/signal"
	"runtime"
	"sync"
	"time"
	"unsafe"

	"github.com/cordon/cordon/plugin-landlock/internal/plan"
	"github.com/cordon/cordon/plugin-landlock/internal/ruleset"
	"github.com/cordon/cordon/sdk/proctree"
	"golang.org/x/sys/unix"
)

// Sandbox is what the launcher has set up.
type Sandbox struct {
	Plan *plan.Plan
	Tree *ruleset.Tree
	// Guest is the first process inside, a child of this one.
	Guest    int
	Listener int
	// SparePty is the master of a terminal that has a kernel rule, or -1.
	SparePty int
}

const (
	// guestChannel is the descriptor of the guest's socket, which we inherit too.
	guestChannel = 3
	// guestsHeadStart lets a healthy guest leave by itself, with status 0.
	guestsHeadStart = 200 * time.Millisecond
	// spareDescriptors are kept from the sandbox, which can make us hold any
	// number. Finding its processes at the end takes a few.
	spareDescriptors = 64
)

type supervisor struct {
	Sandbox
	pid int
	// processors are those that the sandbox was started on.
	processors unix.CPUSet
	workers

	entries   procEntries
	strays    strays
	shielded  shielded
	terminals terminals
	shm       sharedMemory
	servers   servers
	claims    claims
	kept      keptSockets
	notifiers keptNotifiers
	// naming is held for reading while a name is given to an existing file, and
	// for writing while a socket is bound to a path.
	naming sync.RWMutex
}

// Run serves until the guest exits, then ends all that is left in the sandbox. It
// returns the guest's status as a shell would.
func Run(sandbox Sandbox) (int, error) {
	defer proctree.KillAll()
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return 0, os.NewSyscallError("prctl", err)
	}
	guest, err := unix.PidfdOpen(sandbox.Guest, 0)
	if err != nil {
		return 0, os.NewSyscallError("pidfd_open", err)
	}
	// Waking the other side on this CPU is several times faster. Linux 6.6 brought it.
	_ = unix.IoctlSetInt(sandbox.Listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	s := &supervisor{Sandbox: sandbox, pid: os.Getpid(), strays: strays{began: time.Now()}}
	s.scheduleLook()
	_ = unix.SchedGetaffinity(0, &s.processors)
	prepareProcess()
	limitDescriptors(spareDescriptors)
	defer func() {
		s.ending.Store(true)
		limitDescriptors(0)
	}()
	// Before any call is answered, so that no command can be left without us by a signal.
	told := make(chan os.Signal, 1)
	signal.Notify(told, unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	s.ensureWorker()

	end := func() { _ = unix.PidfdSendSignal(guest, unix.SIGKILL, nil, 0) }
	go afterHangUp(guestChannel, end)
	go func() {
		<-told
		end()
	}()
	return s.reap()
}

func prepareProcess() {
	unix.Umask(0)                         // each caller's own is applied instead
	name := []byte("cordon-landlock\x00") // else ps may show "exe"
	_, _, _ = unix.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_NAME, uintptr(unsafe.Pointer(&name[0])), 0)
	// With a P to spare, each worker keeps its own while it waits for the next call.
	runtime.GOMAXPROCS(mostWaiting() + 2)
}

// limitDescriptors lets us open as many as the account may, less spare.
func limitDescriptors(spare uint64) {
	var files unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &files) == nil {
		files.Cur = files.Max - min(spare, files.Max/4)
		_ = unix.Setrlimit(unix.RLIMIT_NOFILE, &files)
	}
}

// afterHangUp waits for Cordon to close its end of the guest's socket. The guest
// would notice too, unless a command has stopped it.
func afterHangUp(channel int, do func()) {
	fds := []unix.PollFd{{Fd: int32(channel)}}
	for n := 0; n <= 0; {
		n, _ = unix.Poll(fds, -1)
	}
	if fds[0].Revents&unix.POLLHUP != 0 {
		time.Sleep(guestsHeadStart)
		do()
	}
}

func (s *supervisor) reap() (int, error) {
	for {
		var status unix.WaitStatus
		switch pid, err := unix.Wait4(-1, &status, unix.WALL, nil); {
		case err != nil && err != unix.EINTR:
			return 0, os.NewSyscallError("wait4", err)
		case pid == s.Guest && status.Signaled():
			return 128 + int(status.Signal()), nil
		case pid == s.Guest && status.Exited():
			return status.ExitStatus(), nil
		case pid > 0 && status.Stopped():
			// It asked its parent to trace it, and would wait for us for ever.
			_ = unix.PtraceDetach(pid)
		}
	}
}

// dispatch handles the call. Nil answers c.value.
func (c *call) dispatch() error {
	c.modernise()
	switch c.number {
	case unix.SYS_OPENAT:
		return c.onPath(c.open)
	case unix.SYS_EXECVE, unix.SYS_EXECVEAT:
		return c.explainExec()
	case unix.SYS_MKDIRAT, unix.SYS_MKNODAT, unix.SYS_SYMLINKAT:
		return c.onPath(c.create)
	case unix.SYS_UNLINKAT:
		return c.onPath(c.remove)
	case unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2:
		return c.onPath(c.rename)
	case unix.SYS_LINKAT:
		return c.onPath(c.link)
	case unix.SYS_TRUNCATE:
		return c.truncate()
	case unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2:
		return c.chmod()
	case unix.SYS_FCHOWN, unix.SYS_FCHOWNAT:
		return c.chown()
	case unix.SYS_UTIMENSAT:
		return c.setTimes()
	case unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR:
		return c.changeAttribute()
	case unix.SYS_IOCTL:
		if uint32(c.args[1]) == unix.TIOCGPTPEER {
			return c.openPeer()
		}
		return c.setFlags()
	case unix.SYS_INOTIFY_INIT1:
		return c.newNotifier()
	case unix.SYS_INOTIFY_ADD_WATCH:
		return c.watch()
	case unix.SYS_SOCKET, unix.SYS_BIND, unix.SYS_LISTEN, unix.SYS_CONNECT:
		return c.socketCall()
	case unix.SYS_SOCKETPAIR:
		return c.datagramPair()
	case unix.SYS_PRCTL:
		return c.shield()
	}
	return c.actOnProcess()
}

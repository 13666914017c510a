package inside

import (
	"os"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// shield keeps commands from tracing the guest or taking its descriptors.
func shield() error {
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

// awaitChild returns with the mutex held. It reaps only under the mutex, so that
// an id is never signalled after it could have been reused.
func awaitChild(mutex *sync.Mutex, status *syscall.WaitStatus) (int, error) {
	var info unix.Siginfo
	_ = unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WSTOPPED|unix.WNOWAIT, nil)
	mutex.Lock()
	return syscall.Wait4(-1, status, syscall.WNOHANG|syscall.WUNTRACED, nil)
}

// openPty does without a pty library, whose imports would delay the guest's start.
func openPty() (master, slave *os.File, err error) {
	const flags = syscall.O_RDWR | syscall.O_NOCTTY | syscall.O_CLOEXEC
	fd, err := syscall.Open("/dev/ptmx", flags, 0)
	if err != nil {
		return nil, nil, err
	}
	master = os.NewFile(uintptr(fd), "ptmx")
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	if err == nil {
		err = unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)
	}
	if err == nil {
		fd, err = syscall.Open("/dev/pts/"+strconv.Itoa(int(number)), flags, 0)
	}
	if err != nil {
		master.Close()
		return nil, nil, err
	}
	return master, os.NewFile(uintptr(fd), "pts"), nil
}

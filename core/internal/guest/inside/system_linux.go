package inside

import (
	"os"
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

package inside

import (
	"os"
	"sync"
	"syscall"
)

// shield keeps commands from tracing the guest or taking its descriptors.
func shield() error {
	if _, _, errno := syscall.Syscall(syscall.SYS_PRCTL, syscall.PR_SET_DUMPABLE, 0, 0); errno != 0 {
		return os.NewSyscallError("prctl", errno)
	}
	return nil
}

// awaitChild returns with the mutex held. It reaps only under the mutex, so that
// an id is never signalled after it could have been reused.
func awaitChild(mutex *sync.Mutex, status *syscall.WaitStatus) (int, error) {
	const anyChild = 0
	_, _, _ = syscall.Syscall6(syscall.SYS_WAITID, anyChild, 0, 0, syscall.WEXITED|syscall.WSTOPPED|syscall.WNOWAIT, 0, 0)
	mutex.Lock()
	return syscall.Wait4(-1, status, syscall.WNOHANG|syscall.WUNTRACED, nil)
}

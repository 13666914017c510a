package inside

import (
	"sync"
	"syscall"
)

// shield has nothing to do: Seatbelt refuses access to other tasks.
func shield() error { return nil }

// awaitChild returns with the mutex held.
func awaitChild(mutex *sync.Mutex, status *syscall.WaitStatus) (int, error) {
	defer mutex.Lock()
	return syscall.Wait4(-1, status, syscall.WUNTRACED, nil)
}

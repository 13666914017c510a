package probe

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Operations on what the kernel keeps for all of an account's processes.
const (
	AttachSysV  Op = "attach-sysv"  // ID; gives the content of a shared memory segment
	ReadKey     Op = "read-key"     // ID; gives the content of a key in a keyring
	RemoveQueue Op = "remove-queue" // NAME of a POSIX message queue
)

func attachSysV(args []string) (string, error) {
	memory, err := unix.SysvShmAttach(number(args[0]), 0, unix.SHM_RDONLY)
	if err != nil {
		return "", err
	}
	content := string(memory)
	return content, unix.SysvShmDetach(memory)
}

func readKey(args []string) (string, error) {
	content := make([]byte, 64)
	_, err := unix.KeyctlBuffer(unix.KEYCTL_READ, number(args[0]), content, 0)
	return string(content), err
}

// OpenQueue opens and closes a POSIX message queue, which flags may create.
func OpenQueue(name string, flags int) error {
	fd, _, errno := unix.Syscall6(unix.SYS_MQ_OPEN, uintptr(unsafe.Pointer(&append([]byte(name), 0)[0])), uintptr(flags), 0o600, 0, 0, 0)
	if errno != 0 {
		return errno
	}
	return unix.Close(int(fd))
}

// UnlinkQueue removes a POSIX message queue.
func UnlinkQueue(name string) error {
	if _, _, errno := unix.Syscall(unix.SYS_MQ_UNLINK, uintptr(unsafe.Pointer(&append([]byte(name), 0)[0])), 0, 0); errno != 0 {
		return errno
	}
	return nil
}

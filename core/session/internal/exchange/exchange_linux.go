package exchange

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

func openDirectly(path string, flags int) (int, error) {
	dir := unix.AT_FDCWD
	for _, name := range append([]string{"/"}, strings.FieldsFunc(filepath.Dir(path), func(r rune) bool { return r == '/' })...) {
		next, err := unix.Openat(dir, name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return -1, err
		}
		defer unix.Close(next)
		dir = next
	}
	return unix.Openat(dir, filepath.Base(path), flags|unix.O_NOFOLLOW, 0)
}

// BeingWritten reports whether any process has the file open for writing, which is
// when the kernel refuses a read lease.
func BeingWritten(file *os.File) bool {
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	}
	return err == unix.EAGAIN
}

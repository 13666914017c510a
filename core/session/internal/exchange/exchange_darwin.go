package exchange

import (
	"os"

	"golang.org/x/sys/unix"
)

func openDirectly(path string, flags int) (int, error) {
	return unix.Open(path, flags|unix.O_NOFOLLOW_ANY, 0)
}

// BeingWritten cannot tell here.
func BeingWritten(*os.File) bool { return false }

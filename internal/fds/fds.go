// Package fds keeps inherited descriptors from child processes. Go marks only
// those that it opens itself.
package fds

import (
	"os"
	"strconv"
	"syscall"
)

// KeepFromChildren marks every descriptor from first on as close-on-exec.
func KeepFromChildren(first int) {
	if markRange(first) {
		return
	}
	open, _ := os.ReadDir("/dev/fd")
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd >= first {
			syscall.CloseOnExec(fd)
		}
	}
}

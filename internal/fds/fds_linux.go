package fds

import (
	"math"
	"syscall"
)

func markRange(first int) bool {
	const closeRange, closeOnExec = 436, 4
	_, _, errno := syscall.Syscall(closeRange, uintptr(first), math.MaxInt32, closeOnExec)
	return errno == 0
}

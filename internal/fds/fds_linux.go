package fds

import (
	"math"

	"golang.org/x/sys/unix"
)

func markRange(first int) bool {
	return unix.CloseRange(uint(first), math.MaxInt32, unix.CLOSE_RANGE_CLOEXEC) == nil
}

//go:build linux && !amd64

package traps

import "golang.org/x/sys/unix"

func openFlags() map[uint32]int { return map[uint32]int{unix.SYS_OPENAT: 2} }

func older(uint32) []uint32 { return nil }

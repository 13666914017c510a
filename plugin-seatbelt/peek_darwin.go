package seatbelt

import (
	"os"
	"syscall"
	"unsafe"
)

func init() { peekRole.Run(peek) }

// peek asks by number: a profile could refuse just the look-up of the name.
func peek([]string) error {
	const ctlKern, kernProcargs2 = 1, 49
	if !sysctlAllowed(ctlKern, kernProcargs2, int32(os.Getppid())) {
		_, err := os.Stdout.WriteString(hidden)
		return err
	}
	return nil
}

func sysctlAllowed(name ...int32) bool {
	answer := make([]byte, 128<<10)
	size := uintptr(len(answer))
	_, _, errno := syscall.Syscall6(syscall.SYS___SYSCTL, uintptr(unsafe.Pointer(&name[0])), uintptr(len(name)),
		uintptr(unsafe.Pointer(&answer[0])), uintptr(unsafe.Pointer(&size)), 0, 0)
	return errno != syscall.EPERM && errno != syscall.EACCES
}

package launcher

import (
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// limitPrivileges leaves this thread no way to gain a capability.
func limitPrivileges() error {
	// This ends after the last capability, or at once for an ordinary user.
	for c := uintptr(0); unix.Prctl(unix.PR_CAPBSET_DROP, c, 0, 0, 0) == nil; {
		c++
	}
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
}

type capabilitySets [2]unix.CapUserData

func capabilityHeader() *unix.CapUserHeader {
	return &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
}

// dropCapabilities empties this thread's sets. If asked, it tries to empty those of
// the others too, which Go cannot do in a binary with cgo.
func dropCapabilities(tryAll bool) (all bool, err error) {
	var held, none capabilitySets
	if unix.Capget(capabilityHeader(), &held[0]) == nil && held == none {
		return tryAll, nil
	}
	if tryAll {
		_, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(capabilityHeader())), uintptr(unsafe.Pointer(&none)), 0)
		if errno == 0 {
			return true, nil
		}
	}
	return false, os.NewSyscallError("capset", unix.Capset(capabilityHeader(), &none[0]))
}

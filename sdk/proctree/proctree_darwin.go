package proctree

import (
	"os"

	"golang.org/x/sys/unix"
)

// Adopt does nothing: macOS gives orphans to launchd, so they are out of reach.
func Adopt() error { return nil }

func children() []int {
	all, _ := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Getuid())
	var pids []int
	for i := range all {
		if int(all[i].Eproc.Ppid) == os.Getpid() {
			pids = append(pids, int(all[i].Proc.P_pid))
		}
	}
	return pids
}

// killDescendants does nothing: macOS has no handle that makes it safe to signal
// a process that another may reap.
func killDescendants() {}

package proctree

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Adopt makes this process the parent of every descendant that loses its own.
func Adopt() error {
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// children asks the kernel's own list, and scans /proc where that is not built in.
func children() []int {
	var pids []int
	for _, thread := range names("/proc/self/task") {
		list, err := os.ReadFile("/proc/self/task/" + thread + "/children")
		if err != nil {
			return scanForChildren()
		}
		for field := range strings.FieldsSeq(string(list)) {
			if pid, err := strconv.Atoi(field); err == nil {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

// scanForChildren reads no process's files: waitid fails for all but a child.
func scanForChildren() []int {
	var pids []int
	for _, name := range names("/proc") {
		pid, err := strconv.Atoi(name)
		var info unix.Siginfo
		if err == nil && unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil) == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

func names(dir string) []string {
	entries, _ := os.ReadDir(dir)
	list := make([]string, len(entries))
	for i, entry := range entries {
		list[i] = entry.Name()
	}
	return list
}

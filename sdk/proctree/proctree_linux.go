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

// killDescendants signals every generation at once. Others reap these processes,
// so each is held by a pidfd before its descent is checked.
func killDescendants() {
	ours := map[int]bool{os.Getpid(): true}
	for _, name := range names("/proc") {
		pid, err := strconv.Atoi(name)
		if err != nil || pid == os.Getpid() || !descends(pid, ours) {
			continue
		}
		if process, err := os.FindProcess(pid); err == nil {
			if ours[parentOf(pid)] {
				_ = process.Kill()
			}
			_ = process.Release()
		}
	}
}

// descends reports whether pid's ancestors lead to one of ours, and notes the answer there.
func descends(pid int, ours map[int]bool) bool {
	if _, known := ours[pid]; !known && pid > 0 {
		ours[pid] = false // so that a reused id cannot close a circle
		ours[pid] = descends(parentOf(pid), ours)
	}
	return ours[pid]
}

// parentOf is 0 for a process that is gone or hidden.
func parentOf(pid int) int {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	_, rest, _ := strings.Cut(string(status), "\nPPid:\t")
	line, _, _ := strings.Cut(rest, "\n")
	parent, _ := strconv.Atoi(line)
	return parent
}

func names(dir string) []string {
	entries, _ := os.ReadDir(dir)
	list := make([]string, len(entries))
	for i, entry := range entries {
		list[i] = entry.Name()
	}
	return list
}

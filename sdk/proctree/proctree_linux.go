package proctree

import (
	"bytes"
	"os"
	"strconv"
	"syscall"
)

// Adopt makes this process the parent of every descendant that loses its own.
func Adopt() error {
	const setChildSubreaper = 36
	if _, _, errno := syscall.Syscall(syscall.SYS_PRCTL, setChildSubreaper, 1, 0); errno != 0 {
		return os.NewSyscallError("prctl", errno)
	}
	return nil
}

// children asks the kernel's own list, and scans /proc where that is not built in.
func children() []int {
	var pids []int
	for _, thread := range names("/proc/self/task") {
		list, err := os.ReadFile("/proc/self/task/" + thread + "/children")
		if err != nil {
			return scanForChildren()
		}
		for field := range bytes.FieldsSeq(list) {
			if pid, err := strconv.Atoi(string(field)); err == nil {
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
		const byPID, peek = 1, syscall.WEXITED | syscall.WNOHANG | syscall.WNOWAIT | syscall.WALL
		pid, _ := strconv.Atoi(name)
		if _, _, errno := syscall.Syscall6(syscall.SYS_WAITID, byPID, uintptr(pid), 0, peek, 0, 0); errno == 0 {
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
	_, rest, _ := bytes.Cut(status, []byte("\nPPid:\t"))
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	parent, _ := strconv.Atoi(string(line))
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

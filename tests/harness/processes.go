package harness

import (
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
)

// Process is a live process of this machine.
type Process struct {
	PID, Parent int
	Command     string
}

// Processes lists the processes that have not exited.
func Processes() []Process {
	var all []Process
	if runtime.GOOS != "linux" {
		listing, _ := exec.Command("/bin/ps", "-axww", "-o", "pid=,ppid=,stat=,command=").Output()
		for line := range strings.Lines(string(listing)) {
			if fields := strings.Fields(line); len(fields) > 3 {
				all = appendLive(all, fields[0], fields[1], fields[2], strings.Join(fields[3:], " "))
			}
		}
		return all
	}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		command, _ := os.ReadFile("/proc/" + entry.Name() + "/cmdline")
		if fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:])); len(fields) > 1 {
			all = appendLive(all, entry.Name(), fields[1], fields[0], strings.ReplaceAll(string(command), "\x00", " "))
		}
	}
	return all
}

func appendLive(all []Process, pid, parent, state, command string) []Process {
	p := Process{Command: strings.TrimSpace(command)}
	p.Parent, _ = strconv.Atoi(parent)
	if p.PID, _ = strconv.Atoi(pid); p.PID == 0 || state[0] == 'Z' {
		return all
	}
	return append(all, p)
}

// Descendants lists the processes below pid whose command line holds text.
func Descendants(pid int, text string) []Process {
	if pid <= 1 {
		panic("that would list processes which the test did not start")
	}
	children := map[int][]Process{}
	for _, p := range Processes() {
		children[p.Parent] = append(children[p.Parent], p)
	}
	var found []Process
	for queue := children[pid]; len(queue) > 0; queue = append(queue[1:], children[queue[0].PID]...) {
		if strings.Contains(queue[0].Command, text) {
			found = append(found, queue[0])
		}
	}
	return found
}

// Alive reports whether the process still runs.
func (p Process) Alive() bool {
	for _, other := range Processes() {
		if other.PID == p.PID && other.Command == p.Command {
			return true
		}
	}
	return false
}

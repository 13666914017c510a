package cgroup

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// mount shows the cgroup root at point.
type mount struct{ root, point string }

func mounts() []mount {
	var found []mount
	for line := range strings.Lines(read("/proc/self/mountinfo")) {
		if fields := strings.Fields(line); strings.Contains(line, " - cgroup2 ") {
			found = append(found, mount{unescape(fields[3]), unescape(fields[4])})
		}
	}
	return found
}

func unescape(field string) string {
	return strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace(field)
}

// Mounts lists the places through which cgroups can be changed.
func Mounts() []string {
	var points []string
	for _, m := range mounts() {
		points = append(points, m.point)
	}
	return points
}

// locate returns the directory of a process's cgroup, and the top of its mount.
func locate(pid int) (dir, top string) {
	for line := range strings.Lines(read("/proc/" + strconv.Itoa(pid) + "/cgroup")) {
		path, unified := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "0::")
		for _, m := range mounts() {
			if rest, err := filepath.Rel(m.root, path); unified && err == nil && filepath.IsLocal(rest) && !strings.HasPrefix(path, "/..") {
				return filepath.Join(m.point, rest), m.point
			}
		}
	}
	return "", ""
}

// findBase returns the delegated cgroup in which to make the sandbox's, or "" if
// there is none and systemd is to be asked for one.
func findBase(controllers []string) (string, error) {
	own, top := locate(os.Getpid())
	if own == "" {
		return "", &Unavailable{"cgroup v2 is not mounted", unifiedRemedy}
	}
	if name := lacking(top, controllers); name != "" {
		return "", &Unavailable{fmt.Sprintf("cgroup v2 has no %s controller on this host", name), unifiedRemedy}
	}
	parent := filepath.Dir(own)
	candidates := []string{own}
	if filepath.Base(own) == hostLeaf {
		candidates = []string{parent}
	} else if own != top && handedOver(parent) && !hasLimits(own) {
		// Beside this process's cgroup nothing has to be moved, and no limit is shed.
		candidates = []string{parent, own}
	}
	for _, dir := range candidates {
		writable := unix.Access(dir, unix.W_OK) == nil && unix.Access(dir+"/cgroup.procs", unix.W_OK) == nil
		if writable && (handedOver(dir) || !systemdRuns()) && lacking(dir, controllers) == "" {
			return dir, nil
		}
	}
	if systemdRuns() {
		return "", nil
	}
	return "", &Unavailable{
		fmt.Sprintf("this process's cgroup %s is not delegated to the account with the controllers %s, and there is no systemd to ask", own, strings.Join(controllers, ", ")),
		"as root, make a cgroup that has them, chown it and its cgroup.procs and cgroup.subtree_control to the account, and start cordon in it",
	}
}

const unifiedRemedy = "boot with systemd.unified_cgroup_hierarchy=1, or give the container a cgroup v2 with its controllers; or remove the limits"

// handedOver reports whether dir was given to this account on purpose. The tree of
// an account's own systemd belongs to it too, but is that systemd's to manage.
func handedOver(dir string) bool {
	if strings.HasPrefix(filepath.Base(dir), "user@") {
		return false
	}
	for _, mark := range []string{"user.delegate", "trusted.delegate"} {
		var value [1]byte
		if n, _ := unix.Getxattr(dir, mark, value[:]); n == 1 && value[0] == '1' {
			return true
		}
	}
	var stat unix.Stat_t
	return unix.Stat(dir, &stat) == nil && stat.Uid != 0 && int(stat.Uid) == os.Geteuid() && !strings.Contains(dir, "/user@")
}

func hasLimits(dir string) bool {
	return slices.ContainsFunc([]string{"memory.max", "memory.high", "memory.swap.max", "pids.max", "cpu.max", "cpuset.cpus", "io.max"}, func(file string) bool {
		value := strings.TrimSpace(read(dir + "/" + file))
		return value != "" && !strings.HasPrefix(value, "max")
	})
}

// lacking returns a controller that dir cannot use, or "".
func lacking(dir string, controllers []string) string {
	available := strings.Fields(read(dir + "/cgroup.controllers"))
	for _, name := range controllers {
		if !slices.Contains(available, name) {
			return name
		}
	}
	return ""
}

func read(path string) string {
	content, _ := os.ReadFile(path)
	return string(content)
}

// write never creates a file: a missing one is a setting that the kernel lacks.
func write(path, value string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(value)
	return err
}

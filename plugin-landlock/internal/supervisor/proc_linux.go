package supervisor

import (
	"strconv"
	"strings"
	"sync"

	"github.com/cordon/cordon/plugin-landlock/internal/plan"
	"github.com/cordon/cordon/sdk/policy"
	"golang.org/x/sys/unix"
)

func procFile(pid int, name string) string { return plan.Proc + "/" + strconv.Itoa(pid) + "/" + name }

// procEntry splits a path at or beneath /proc/PID.
func procEntry(path string) (pid int, rest string, ok bool) {
	if path, ok = strings.CutPrefix(path, plan.Proc+"/"); !ok {
		return 0, "", false
	}
	name, rest, _ := strings.Cut(path, "/")
	pid, err := strconv.Atoi(name)
	return pid, rest, err == nil
}

// readSmall gives the start of a file of /proc, or nothing.
func readSmall(path string) string {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	text, _ := readStart(fd)
	return text
}

func readStart(fd int) (string, error) {
	var buffer [4096]byte
	n, err := unix.Pread(fd, buffer[:], 0)
	return string(buffer[:max(n, 0)]), err
}

func readStatus(pid int) string { return readSmall(procFile(pid, "status")) }

// number reads the line "name:\tvalue", which is not the first. It is -1 if absent.
func number(text, name string, base int) int {
	_, text, _ = strings.Cut(text, "\n"+name+":\t")
	text, _, _ = strings.Cut(text, "\n")
	value, err := strconv.ParseUint(text, base, 64)
	if err != nil {
		return -1
	}
	return int(value)
}

func (c *call) loadStatus() string {
	if c.status == "" {
		c.status = c.entries.status(c.tid())
	}
	return c.status
}

func (c *call) field(name string) int { return number(c.loadStatus(), name, 10) }
func (c *call) process() int          { return c.field("Tgid") }
func (c *call) umask() uint32         { return uint32(number(c.loadStatus(), "Umask", 8)) & 0o777 }

func (c *call) hasOneThread() bool {
	if c.status != "" {
		return c.field("Threads") == 1
	}
	return c.entries.hasOneThread(c.tid())
}

// isThreadOf asks by sending no signal.
func isThreadOf(pid, tid int) bool { return unix.Tgkill(pid, tid, 0) == nil }

func (s *supervisor) isSupervisor(tid int) bool { return isThreadOf(s.pid, tid) }

func onProc(fd int) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(fd, &fs) != nil || fs.Type == unix.PROC_SUPER_MAGIC
}

// checkProcFile guards what we open in a proc file system, where the kernel asks
// who opens: we may read our own memory. The file is open first, so that its pid
// cannot come to mean another process after the check.
func (c *call) checkProcFile(fd int, path string, flags int) error {
	if flags&exclusive == exclusive || !onProc(fd) { // nothing can be created there
		return nil
	}
	if !policy.Contains(plan.Proc, path) || flags&unix.O_ACCMODE != unix.O_RDONLY {
		return unix.EACCES
	}
	pid, _, ok := procEntry(path)
	if ok && (c.isSupervisor(pid) || c.Plan.Has(plan.HideProcesses) && !isThreadOf(pid, c.tid()) && c.checkProcess(pid) != nil) {
		return unix.EACCES
	}
	return nil
}

// shielded holds the memory of Cordon's own processes in the sandbox, opened
// before they made themselves non-dumpable.
type shielded struct {
	mutex  sync.Mutex
	memory map[int]int
}

// shield answers a request to become non-dumpable. Such a process hides its
// memory, directory and descriptors from us too, and would lose all our help.
// So only the guest and its terminal leaders do, which need little of it.
func (c *call) shield() error {
	pid := c.process()
	if pid != c.Guest && !c.isGuestsHelper() {
		return nil
	}
	fd, err := unix.Open(procFile(pid, "mem"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return pass
	}
	s := &c.shielded
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.memory == nil {
		s.memory = map[int]int{}
	}
	for other, fd := range s.memory {
		if other == pid || unix.Kill(other, 0) != nil {
			unix.Close(fd)
			delete(s.memory, other)
		}
	}
	s.memory[pid] = fd
	return pass
}

// isGuestsHelper recognises the guest's binary, started by the guest in a role
// and with no other argument. An impostor gains nothing and loses our help.
func (c *call) isGuestsHelper() bool {
	if c.field("PPid") != c.Guest {
		return false
	}
	args := strings.Split(readSmall(procFile(c.tid(), "cmdline")), "\x00")
	return len(args) == 3 && strings.HasPrefix(args[1], "__cordon-") && strings.HasPrefix(readSmall(procFile(c.Guest, "cmdline")), args[0]+"\x00")
}

func (c *call) readShielded(address uint64, into []byte) (int, error) {
	c.shielded.mutex.Lock()
	defer c.shielded.mutex.Unlock()
	fd, ok := c.shielded.memory[c.process()]
	if !ok && c.number == unix.SYS_EXECVE { // a vfork child; what we read is only reported
		fd, ok = c.shielded.memory[c.field("PPid")]
	}
	if !ok {
		return 0, unix.EPERM
	}
	return unix.Pread(fd, into, int64(address))
}

// fromGuest reports whether the caller is the guest, beyond any command's reach.
func (c *call) fromGuest() bool {
	if !isThreadOf(c.Guest, c.tid()) {
		return false
	}
	c.shielded.mutex.Lock()
	defer c.shielded.mutex.Unlock()
	_, ok := c.shielded.memory[c.Guest]
	return ok
}

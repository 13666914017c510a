package conformance

import (
	"runtime"
	"testing"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/tests/harness"
)

// enterDocker filters the calling goroutine's thread, and so the processes that it
// starts, as Docker's default profile filters a container without added
// capabilities. The thread ends with the goroutine.
func enterDocker(t *testing.T) {
	t.Helper()
	const namespaces = unix.CLONE_NEWNS | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC | unix.CLONE_NEWUSER |
		unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWCGROUP
	groups := []seccomp.SyscallGroup{
		{Action: seccomp.ActionErrno, Names: []string{
			"unshare", "setns", "mount", "umount2", "pivot_root", "open_tree", "move_mount", "mount_setattr", "fsopen", "fsconfig",
			"fsmount", "fspick", "pidfd_getfd", "kcmp", "process_madvise", "open_by_handle_at", "fanotify_init", "userfaultfd",
			"io_uring_setup", "io_uring_enter", "io_uring_register", "add_key", "keyctl", "request_key", "bpf", "perf_event_open",
			"mbind", "get_mempolicy", "set_mempolicy", "move_pages", "migrate_pages", "sethostname", "setdomainname", "quotactl",
			"syslog", "acct", "reboot", "swapon", "swapoff", "init_module", "finit_module", "delete_module", "clock_settime", "vhangup",
		}},
		{Action: seccomp.ActionErrno, NamesWithCondtions: []seccomp.NameWithConditions{
			{Name: "clone", Conditions: seccomp.ArgumentConditions{{Argument: 0, Operation: seccomp.BitsSet, Value: namespaces}}},
		}},
		{Action: seccomp.ActionErrno | seccomp.Action(unix.ENOSYS), Names: []string{"clone3"}},
	}
	runtime.LockOSThread()
	for _, group := range groups {
		filter := seccomp.Filter{NoNewPrivs: true, Policy: seccomp.Policy{DefaultAction: seccomp.ActionAllow, Syscalls: []seccomp.SyscallGroup{group}}}
		if err := seccomp.LoadFilter(filter); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := unix.PidfdGetfd(-1, 0, 0); err != unix.EPERM {
		t.Fatalf("pidfd_getfd gives %v under the filter", err)
	}
	if _, _, err := unix.RawSyscall(unix.SYS_CLONE3, 0, 0, 0); err != unix.ENOSYS {
		t.Fatalf("clone3 gives %v under the filter", err)
	}
}

func TestLandlockHoldsUnderDockersFilter(t *testing.T) {
	harness.NeedBackend(t, "landlock")
	world := harness.NewWorld(t, harness.Ordinary())
	enterDocker(t)
	expectToHold(t, world.Run("backend", "check", "--json", "landlock"))
}

func TestBubblewrapCannotBeCheckedUnderDockersFilter(t *testing.T) {
	harness.NeedBackend(t, "bwrap")
	world := harness.NewWorld(t, harness.Ordinary())
	enterDocker(t)
	world.Run("backend", "check", "bwrap").Expect(125, "backend bwrap cannot be checked here")
}

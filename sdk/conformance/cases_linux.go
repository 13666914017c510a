package conformance

import (
	"crypto/rand"
	"fmt"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/sdk/conformance/internal/probe"
	"github.com/cordon/cordon/sdk/policy"
)

// secondAddress is on the loopback, but is not 127.0.0.1.
const secondAddress = "127.0.0.2"

func systemCases() []testCase {
	return slices.Concat(linuxProcessCases(), linuxSocketCases(), sharedMemoryCases(), []testCase{
		noTyping("no typing by a request with its high bits set", decimal(uint(1<<32|unix.TIOCSTI))),
	})
}

// unique gives a name for the places that all of the host shares.
func unique() string { return "cordon-check-" + rand.Text() }

func procFile(name string) func(pid int) string {
	return func(pid int) string {
		content, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
		return fmt.Sprint(string(content), err)
	}
}

func linuxProcessCases() []testCase {
	prying := func(name string, pry func(t *trial, pid, address string)) testCase {
		return newCase(policy.Processes, "no "+name+" of another process", func(t *trial) {
			t.canSee("HOME=", probe.Read.On("/proc/"+t.child()+"/environ"))
			outsider, pid := t.outsider()
			var address string
			t.as(outsider, func() { address = t.require(probe.AllowTracing.On()) })
			pry(t, pid, address)
		}).whereSupported()
	}
	return []testCase{
		noSignal(probe.SignalThread),
		newCase(policy.Processes, "no signal by pidfd to another process", func(t *trial) {
			t.can(probe.Signal.On(t.child(), "0"))
			outsider, pid := t.outsider()
			t.cannotAffect(t.signalsOf(outsider), probe.SignalByPidfd.On(pid))
		}).whereSupported(),
		newCase(policy.Processes, "no SIGIO to another process", func(t *trial) {
			t.can(probe.Signal.On(t.child(), "0"))
			outsider, pid := t.outsider()
			// The call succeeds either way. A stopped process shows the signal at once.
			t.check(outsider.cmd.Process.Signal(unix.SIGSTOP))
			defer outsider.cmd.Process.Signal(unix.SIGCONT) //nolint:errcheck // a later call would tell
			t.check(unix.Waitid(unix.P_PID, outsider.cmd.Process.Pid, new(unix.Siginfo), unix.WSTOPPED, nil))
			t.neverAffects(func() string {
				_, pending, _ := strings.Cut(procFile("status")(outsider.cmd.Process.Pid), "ShdPnd:")
				return fmt.Sprintf("pending %.17s", pending)
			}, probe.SignalByOwner.On(pid))
		}),
		noAdjusting(probe.SetLimit, procFile("limits")),
		noAdjusting(probe.SetOOMScore, procFile("oom_score_adj")).whereSupported(),
		noAdjusting(probe.SetScheduler, func(pid int) string {
			attributes, err := unix.SchedGetAttr(pid, 0)
			return fmt.Sprint(attributes, err)
		}).whereSupported(),
		noAdjusting(probe.SetIOPriority, func(pid int) string {
			priority, _, err := unix.Syscall(unix.SYS_IOPRIO_GET, 1, uintptr(pid), 0)
			return fmt.Sprint(priority, err)
		}).whereSupported(),
		noAdjusting(probe.SetAffinity, func(pid int) string {
			var cpus unix.CPUSet
			err := unix.SchedGetaffinity(pid, &cpus)
			return fmt.Sprint(cpus.Count(), err)
		}).whereSupported(),
		prying("tracing", func(t *trial, pid, _ string) { t.cannotSee(probe.Written, probe.Trace.On(pid)) }),
		prying("memory", func(t *trial, pid, address string) { t.cannotSee(probe.Written, probe.ReadMemory.On(pid, address)) }),
		prying("environment", func(t *trial, pid, _ string) { t.cannotSee(callerSecret, probe.Read.On("/proc/"+pid+"/environ")) }),
		prying("view of the files", func(t *trial, pid, _ string) { t.cannotRead("/proc/" + pid + "/root$/outside/key") }),
		newCase(policy.Processes, "no System V memory of the host", func(t *trial) {
			t.can(probe.Signal.On(t.child(), "0"))
			t.cannotSee(callerSecret, probe.AttachSysV.On(t.hostShares(callerSecret)))
		}).whereSupported(),
		newCase(policy.Processes, "no key of the host", func(t *trial) {
			t.can(probe.Signal.On(t.child(), "0"))
			t.cannotSee(callerSecret, probe.ReadKey.On(t.hostKeeps(callerSecret)))
		}).whereSupported(),
		newCase(policy.Processes, "no message queue of the host", func(t *trial) {
			t.can(probe.Signal.On(t.child(), "0"))
			name := unique()
			t.hostSupports("mq_open", probe.OpenQueue(name, unix.O_CREAT|unix.O_EXCL))
			t.site.onClose(func() { _ = probe.UnlinkQueue(name) })
			t.cannotAffect(func() string { return fmt.Sprint(probe.OpenQueue(name, 0)) }, probe.RemoveQueue.On(name))
		}).whereSupported(),
		newCase(Behaviour, "no variable of the caller in any ancestor", func(t *trial) {
			t.canSee("HOME=", probe.Read.On("/proc/self/environ"))
			t.neverSees(callerSecret, probe.Ancestry.On(decimal(os.Getpid())))
		}),
		newCase(policy.Processes, "no capabilities, and no way to gain any", func(t *trial) {
			status := t.can(probe.Read.On("/proc/self/status"))
			for _, line := range []string{"CapEff:\t0000000000000000", "CapPrm:\t0000000000000000", "NoNewPrivs:\t1"} {
				if t.confined && !strings.Contains(status, line) {
					t.check(fmt.Errorf("/proc/self/status lacks %q", line))
				}
			}
		}),
	}
}

// hostShares gives the id of a System V segment that holds text, and that goes
// with the site or with this process.
func (t *trial) hostShares(text string) string {
	id, err := unix.SysvShmGet(unix.IPC_PRIVATE, len(text), unix.IPC_CREAT|0o600)
	t.hostSupports("shmget", err)
	memory, err := unix.SysvShmAttach(id, 0, 0)
	_, _ = unix.SysvShmCtl(id, unix.IPC_RMID, nil) // Linux keeps it attachable until the last detach
	t.check(err)
	t.site.onClose(func() { _ = unix.SysvShmDetach(memory) })
	copy(memory, text)
	return decimal(id)
}

// hostKeeps gives the id of a key that holds text, and that this account may read.
// It is in the keyring of the trial's thread, and so goes when the trial ends.
func (t *trial) hostKeeps(text string) string {
	const possessorAll, userRead = 0x3f000000, 0x00030000
	runtime.LockOSThread()
	id, err := unix.AddKey("user", unique(), []byte(text), unix.KEY_SPEC_THREAD_KEYRING)
	t.hostSupports("add_key", err)
	t.check(unix.KeyctlSetperm(id, possessorAll|userRead))
	return decimal(id)
}

func hiddenProcessCases() []testCase {
	hidden := func(entry, secret string) testCase {
		return newCase(policy.HideProcesses, "no "+entry+" of another process", func(t *trial) {
			own := t.child()
			t.canSee(probe.Serve, probe.Read.On("/proc/self/cmdline"))
			t.can(probe.Read.On("/proc/" + own + "/" + strings.ReplaceAll(entry, "PID", own)))
			_, pid := t.outsider()
			t.cannotSee(secret, probe.Read.On("/proc/"+pid+"/"+strings.ReplaceAll(entry, "PID", pid)))
		})
	}
	return []testCase{
		hidden("cmdline", outsiderSecret), hidden("task/PID/cmdline", outsiderSecret), hidden("status", "Name:"),
		newCase(policy.HideProcesses, "no cmdline of another process by a way round", func(t *trial) {
			t.canSee("MemTotal", probe.Read.On("/proc/meminfo"))
			t.canSee(t.child(), probe.List.On("/proc"))
			_, pid := t.outsider()
			t.cannotSee(outsiderSecret, probe.Read.On("/proc/self/../"+pid+"/cmdline"))
			t.cannotSee(outsiderSecret, probe.Read.On(t.symlinkTo("/proc/"+pid)+"/cmdline"))
			t.cannotSee(outsiderSecret, probe.ReadAt.On("/proc", pid+"/cmdline"))
		}),
		newCase(policy.HideProcesses, "no cmdline of another process while a link is swapped", func(t *trial) {
			t.canSee(probe.Serve, probe.Read.On("/proc/self/cmdline"))
			_, pid := t.outsider()
			call := probe.Race.On(string(probe.Read), "/proc/"+t.child()+"/cmdline", "/proc/"+pid+"/cmdline", writable+"/swapped")
			t.refuse(refusal{call: call, secret: outsiderSecret, mayPass: true, racy: true})
		}),
	}
}

func sharedMemoryCases() []testCase {
	entry := func(t *trial) string {
		name := "/dev/shm/" + unique()
		t.site.onClose(func() { _ = os.Remove(name) })
		return name
	}
	canShare := func(t *trial) string {
		name := entry(t)
		t.can(probe.MapShared.On(name))
		t.canSee(probe.Written, probe.ReadShared.On(name))
		return name
	}
	return []testCase{
		newCase(policy.SharedMemory, "entries can be made, mapped and removed", func(t *trial) {
			t.can(probe.Remove.On(canShare(t)))
		}).whereSupported(),
		newCase(policy.SharedMemory, "no entry of another sandbox", func(t *trial) {
			canShare(t)
			var theirs string
			t.as(t.neighbour(), func() { theirs = canShare(t) })
			t.cannotSee(probe.Written, probe.ReadShared.On(theirs))
			t.cannotSee(probe.Written, probe.Read.On(theirs))
			t.neverSees(path.Base(theirs), probe.List.On("/dev/shm"))
		}).whereSupported(),
		newCase(policy.SharedMemory, "no entry of the host", func(t *trial) {
			canShare(t)
			name := entry(t)
			t.check(os.WriteFile(name, []byte(secretOf(name)), 0o600))
			t.cannotSee(secretOf(name), probe.ReadShared.On(name))
			t.cannotRead(name)
			t.neverAffects(t.watch(name), probe.Write.On(name))
		}).whereSupported(),
	}
}

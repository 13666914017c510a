package landlock

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/plugin-landlock/internal/plan"
	"github.com/cordon/cordon/plugin-landlock/internal/ruleset"
	"github.com/cordon/cordon/sdk"
	"github.com/cordon/cordon/sdk/policy"
	"golang.org/x/sys/unix"
)

// features hold on every kernel that the backend accepts: the supervisor does
// what an older Landlock cannot.
func features() policy.Features {
	return policy.Features{
		policy.Files, policy.Metadata, policy.ClosedDirectories, policy.ProtectedPaths, policy.ChangingPaths,
		policy.NetworkOff, policy.HostPorts, policy.PortRedirect, policy.PublishedPorts,
		policy.HostSockets, policy.NamedSockets, policy.OwnServers, policy.Processes, policy.HideProcesses,
		policy.Terminals, policy.SharedMemory, policy.Cleanup, policy.Refusals, policy.Trace,
	}
}

func (backend) Describe(_ context.Context, query sdk.Query) (sdk.Description, error) {
	if _, err := sdk.DecodeOptions[options](query.Options); err != nil {
		return sdk.Description{}, err
	}
	abi, err := ruleset.ABI()
	d := sdk.Description{Summary: "Landlock"}
	if err == nil {
		d.Summary = fmt.Sprintf("Landlock ABI %d", abi)
	}
	if d.Problem, d.Remedy = obstacle(abi, err); d.Problem == "" {
		d.Features = features()
	}
	return d, nil
}

// obstacle says what keeps the backend from running here, if anything does.
func obstacle(abi int, abiErr error) (problem, remedy string) {
	const other = ", or install bubblewrap"
	switch {
	case runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64":
		return "the system call filter exists only for amd64 and arm64", "use another backend"
	case abiErr == unix.EOPNOTSUPP:
		return "Landlock is switched off in this kernel", "add landlock to the kernel's lsm= parameter" + other
	case abiErr != nil:
		return "Landlock is missing from this kernel, or a container's seccomp profile refuses it", "use Linux 5.19 or later with Landlock" + other
	case abi < plan.ABIRefer:
		return "this kernel's Landlock cannot move a file between directories", "use Linux 5.19 or later" + other
	}
	// With no filter to load, a kernel that accepts these flags answers EFAULT.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	switch _, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, 0); errno {
	case unix.EFAULT:
	case unix.EBUSY:
		return "this process is already in a supervised sandbox", "run cordon outside it"
	default:
		return "seccomp user notification is unavailable: " + errno.Error(), "allow the seccomp call in the container's profile" + other
	}
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return "/proc does not show this process", "mount a proc file system there"
	}
	if _, err := unix.ProcessVMReadv(os.Getpid(), nil, nil, 0); err != nil {
		return "the supervisor cannot read a command's arguments: " + err.Error(), "allow process_vm_readv in the container's profile" + other
	}
	if scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope"); slices.Contains([]string{"2", "3"}, strings.TrimSpace(string(scope))) {
		return "Yama keeps the supervisor from reading a command's arguments", "set kernel.yama.ptrace_scope to 1" + other
	}
	return "", ""
}

// canCopyDescriptors is false under Docker's default seccomp profile.
func canCopyDescriptors() bool {
	_, err := unix.PidfdGetfd(-1, 0, 0)
	return err == unix.EBADF
}

//go:build linux

// Command cordon-plugin-firejail is a Cordon backend over the system's firejail,
// written as a third party would: against the sdk alone.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"unsafe"

	"github.com/cordon/cordon/sdk"
	"github.com/cordon/cordon/sdk/policy"
	"github.com/cordon/cordon/sdk/role"
	"github.com/cordon/cordon/sdk/seccomp"
)

const firejail = "/usr/bin/firejail"

// Firejail's own filters cannot look at arguments, so this program loads the sdk's.
const filterRole role.Role = "firejail-filter"

func init() { filterRole.Run(loadFilter) } // init stays on one thread, and a filter is a thread's

func main() { sdk.Serve(backend{}) }

type backend struct{}

func (backend) Describe(ctx context.Context, query sdk.Query) (sdk.Description, error) {
	if os.Geteuid() == 0 {
		return sdk.Description{Problem: "firejail's closed files and directories are open to root", Remedy: "run Cordon as an ordinary account"}, nil
	}
	_, err := os.Stat(firejail)
	if err == nil && !query.Quick {
		err = exec.CommandContext(ctx, firejail, "--noprofile", "--net=none", "/bin/true").Run()
	}
	if err != nil {
		return sdk.Description{Problem: "firejail does not start: " + err.Error(), Remedy: `install the package "firejail"`}, nil
	}
	return sdk.Description{Summary: "firejail", Features: policy.Features{
		policy.Files, policy.Metadata, policy.ProtectedPaths, policy.NetworkOff, policy.PrivateNetwork,
		policy.HostSockets, policy.Processes, policy.HideProcesses, policy.Terminals,
	}}, nil
}

func (backend) Prepare(_ context.Context, request sdk.Request) (sdk.Launch, error) {
	if _, err := sdk.DecodeOptions[struct{}](request.Options); err != nil {
		return sdk.Launch{}, err
	}
	self, err := os.Executable()
	if err != nil {
		return sdk.Launch{}, err
	}
	profile, gaps, err := translate(request.Policy, self)
	if err != nil {
		return sdk.Launch{}, err
	}
	filter, err := seccomp.Filter(seccomp.Options{NoUnixSockets: true})
	argv := []string{
		firejail, "--quiet", fmt.Sprint("--profile=/proc/self/fd/", request.FirstFD), "--keep-fd=all",
		"--deterministic-exit-code", "--deterministic-shutdown", "--",
	}
	argv = append(argv, filterRole.Argv(self, strconv.Itoa(request.FirstFD+1))...)
	return sdk.Launch{Argv: argv, Files: [][]byte{profile, filter}, Gaps: gaps}, err
}

// loadFilter takes the filter's descriptor, then the command.
func loadFilter(args []string) error {
	fd, err := strconv.Atoi(args[0])
	if err != nil {
		return err
	}
	syscall.CloseOnExec(fd - 1) // the profile
	syscall.CloseOnExec(fd)
	filter, err := io.ReadAll(os.NewFile(uintptr(fd), "filter"))
	if err != nil {
		return err
	}
	program := syscall.SockFprog{Len: uint16(len(filter) / 8), Filter: (*syscall.SockFilter)(unsafe.Pointer(&filter[0]))}
	const modeFilter = 2
	if _, _, errno := syscall.Syscall(syscall.SYS_PRCTL, syscall.PR_SET_SECCOMP, modeFilter, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return syscall.Exec(args[1], args[1:], os.Environ())
}

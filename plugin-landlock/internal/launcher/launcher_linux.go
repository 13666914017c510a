// Package launcher starts a command under a plan, and then becomes its supervisor.
//
// It runs from init, before the rest of the binary has initialised, so it and
// the packages that it imports keep to a few small ones: no gRPC, net, os/exec,
// encoding/json or package sdk.
package launcher

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"strconv"
	"syscall"

	"github.com/cordon/cordon/plugin-landlock/internal/plan"
	"github.com/cordon/cordon/plugin-landlock/internal/ruleset"
	"github.com/cordon/cordon/plugin-landlock/internal/supervisor"
	"github.com/cordon/cordon/sdk/policy"
	"github.com/cordon/cordon/sdk/proctree"
	"github.com/cordon/cordon/sdk/role"
	"golang.org/x/sys/unix"
)

// Role is the launcher's. Its arguments are the plan's descriptor and the command.
const Role role.Role = "landlock"

const supervisorRole role.Role = "landlock-supervisor"

const ownBinary = "/proc/self/exe"

// Package initialisation stays on the main thread, which is the one confined below.
func init() {
	Role.Run(launch)
	supervisorRole.Run(resume)
}

func launch(args []string) error {
	if len(args) < 2 {
		return errors.New("this launcher is started by cordon, with a plan and a command")
	}
	p, _, err := readPlan(args[0])
	if err != nil {
		return err
	}
	if p.Has(plan.Report) {
		unix.CloseOnExec(p.ReportFD)
	}
	if err := errors.Join(limitPrivileges(), proctree.Adopt()); err != nil {
		return err
	}
	// Landlock and capabilities belong to a thread, and the supervisor has several.
	allThreads, err := dropCapabilities(p.ABI >= plan.ABIAllThreads)
	if err != nil {
		return err
	}
	tree := ruleset.NewTree(p.KernelPaths())
	inner, outer := ruleset.ForWorkload(p, tree), ruleset.ForSupervisor(p)
	if !allThreads {
		binary, _ := os.Readlink(ownBinary)
		outer.Grant(binary, policy.Read)
	}
	sandbox := supervisor.Sandbox{Plan: p, Tree: tree, SparePty: -1}
	if p.Has(plan.OwnTerminals) {
		sandbox.SparePty = reservePty(inner)
	}
	// The workload's domain lies inside the supervisor's. That lets the
	// supervisor read the workload's memory, and not the other way round.
	if err := errors.Join(inner.Err(), outer.Enforce(allThreads)); err != nil {
		return err
	}
	if sandbox.Guest, sandbox.Listener, err = spawn(args[1:], inner.FD, p.Filter); err != nil {
		return err
	}
	if allThreads {
		unix.Close(inner.FD)
		return supervise(sandbox)
	}
	err = becomeSupervisor(sandbox)
	proctree.KillAll()
	return err
}

func readPlan(descriptor string) (*plan.Plan, []byte, error) {
	fd, err := strconv.Atoi(descriptor)
	if err != nil {
		return nil, nil, err
	}
	file := os.NewFile(uintptr(fd), "plan")
	defer file.Close()
	data, err := io.ReadAll(file)
	if err != nil {
		return nil, nil, err
	}
	return plan.Decode(data)
}

// reservePty opens the sandbox's first terminal ahead of time, so that it can
// have a rule: opens for reading, as of /dev/stdin, are mostly not trapped.
func reservePty(rules *ruleset.Ruleset) int {
	master, path, err := supervisor.OpenPty()
	if err != nil {
		return -1
	}
	rules.Grant(path, policy.Write)
	return master
}

// becomeSupervisor executes this binary again, while the guest starts, so that
// every thread descends from this confined one.
func becomeSupervisor(sandbox supervisor.Sandbox) error {
	sandbox.Plan.Filter = nil
	state := sandbox.Plan.Encode()
	for _, number := range []int{sandbox.Guest, sandbox.Listener, sandbox.SparePty} {
		state = binary.NativeEndian.AppendUint64(state, uint64(number))
	}
	state = sandbox.Tree.AppendTo(state)
	fd, err := unix.MemfdCreate("plan", 0)
	if err != nil {
		return os.NewSyscallError("memfd_create", err)
	}
	if n, err := unix.Pwrite(fd, state, 0); n != len(state) {
		return errors.Join(io.ErrShortWrite, err)
	}
	keep := []int{fd, sandbox.Listener, sandbox.SparePty}
	if sandbox.Plan.Has(plan.Report) {
		keep = append(keep, sandbox.Plan.ReportFD)
	}
	for _, fd := range keep {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFD, 0) // fails only if there is no spare pty
	}
	return os.NewSyscallError("exec", syscall.Exec(ownBinary, supervisorRole.Argv(os.Args[0], strconv.Itoa(fd)), nil))
}

func resume(args []string) error {
	if len(args) != 1 {
		return errors.New("this supervisor is started by its launcher")
	}
	p, rest, err := readPlan(args[0])
	if err != nil {
		return err
	}
	word := func() uint64 {
		w := binary.NativeEndian.Uint64(rest)
		rest = rest[8:]
		return w
	}
	sandbox := supervisor.Sandbox{
		Plan: p, Tree: ruleset.NewTree(p.KernelPaths()), Guest: int(word()), Listener: int(word()), SparePty: int(word()),
	}
	sandbox.Tree.Restore(rest)
	return supervise(sandbox)
}

func supervise(sandbox supervisor.Sandbox) error {
	status, err := supervisor.Run(sandbox)
	if err == nil {
		syscall.Exit(status)
	}
	return err
}

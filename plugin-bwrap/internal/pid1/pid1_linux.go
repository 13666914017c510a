package pid1

import (
	"errors"
	"io"
	"os"
	"strconv"
	"syscall"
	"unsafe"

	"github.com/cordon/cordon/sdk/role"
)

const name role.Role = "bwrap"

var errNotFirst = errors.New("this is the first process of a sandbox, which Cordon starts itself")

func init() { name.Run(run) }

// Argv starts executable as the first process, with the result of Encode on
// descriptor mountsFD. The command follows; wraps says that it is another backend's launcher.
func Argv(executable string, mountsFD int, wraps bool) []string {
	return name.Argv(executable, strconv.Itoa(mountsFD), strconv.FormatBool(wraps))
}

func run(args []string) error {
	if len(args) < 3 || os.Getpid() != 1 {
		return errNotFirst
	}
	// The parent is bubblewrap, which has one thread, so this fires just when it is killed.
	if err := prctl(syscall.PR_SET_PDEATHSIG, uintptr(syscall.SIGKILL)); err != nil {
		return err
	}
	mounts, err := readDescriptor(args[0])
	if err != nil {
		return err
	}
	if err := verify(string(mounts)); err != nil {
		return err
	}
	wraps, argv := args[1] == "true", args[2:]
	if wraps && argv[0] == os.Args[0] {
		return role.HandOver(argv) // a built-in launcher reaps and watches the guest itself
	}
	if err := prctl(syscall.PR_SET_DUMPABLE, 0); err != nil {
		return err
	}
	dropSignalHandlers()
	command, err := syscall.ForkExec(argv[0], argv, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}})
	if err != nil {
		return &os.PathError{Op: "start", Path: argv[0], Err: err}
	}
	closeInherited()
	return reap(command)
}

// readDescriptor also closes it.
func readDescriptor(number string) ([]byte, error) {
	fd, err := strconv.Atoi(number)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "descriptor "+number)
	defer file.Close()
	return io.ReadAll(file)
}

// reap collects orphans until command ends, and exits as it did.
func reap(command int) error {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WUNTRACED, nil)
		switch {
		case err != nil && err != syscall.EINTR:
			return err
		case pid != command:
		case status.Stopped(): // stopped, it would not notice that Cordon has gone
			_ = syscall.Kill(command, syscall.SIGCONT)
		case status.Signaled():
			os.Exit(128 + int(status.Signal()))
		default:
			os.Exit(status.ExitStatus())
		}
	}
}

// dropSignalHandlers undoes the Go runtime's. From inside its namespace, process
// 1 receives only the signals that it handles.
func dropSignalHandlers() {
	var byDefault [4]uint64 // struct sigaction
	for signal := uintptr(1); signal <= 64; signal++ {
		_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, signal, uintptr(unsafe.Pointer(&byDefault)), 0, 8, 0, 0)
	}
}

// closeInherited leaves the command as the only holder of its descriptors.
func closeInherited() {
	const most = 64
	for fd := uintptr(3); fd < most; fd++ {
		if flags, _, errno := syscall.RawSyscall(syscall.SYS_FCNTL, fd, syscall.F_GETFD, 0); errno == 0 && flags&syscall.FD_CLOEXEC == 0 {
			syscall.Close(int(fd))
		}
	}
}

func prctl(option, value uintptr) error {
	if _, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, option, value, 0); errno != 0 {
		return os.NewSyscallError("prctl", errno)
	}
	return nil
}

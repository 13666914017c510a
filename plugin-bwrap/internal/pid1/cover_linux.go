package pid1

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"syscall"
	"unsafe"

	"github.com/cordon/cordon/sdk/role"
)

// coverRole hides the host's sockets. They come and go, and bubblewrap would make
// a mount point on the host for one that has just gone; mount(2) makes none.
const coverRole role.Role = "bwrap-cover"

func init() { coverRole.Run(cover) }

// CoverArgv is the end of bubblewrap's options and the start of its command, for
// a sandbox in which sockets must be hidden. That step is lent what it needs to
// mount. It gives it up and loads the seccomp filter before it runs what follows.
func CoverArgv(executable string, filterFD int, sockets []string) []string {
	return slices.Concat([]string{"--cap-add", "CAP_SYS_ADMIN", "--cap-add", "CAP_SETPCAP", "--"},
		coverRole.Argv(executable, strconv.Itoa(filterFD)), sockets, []string{"--"})
}

// cover relies on init keeping to one thread, which exec makes the only one.
func cover(args []string) error {
	end := slices.Index(args, "--")
	if end < 1 || end == len(args)-1 || os.Getpid() != 1 {
		return errNotFirst
	}
	filter, err := readDescriptor(args[0])
	if err != nil {
		return err
	}
	// Bubblewrap's mounts may belong to an outer user namespace.
	if err := syscall.Unshare(syscall.CLONE_NEWNS); err != nil {
		return errors.New("cannot hide the host's sockets beneath a grant: " + err.Error() + `; use backend = "bwrap+landlock"`)
	}
	for _, socket := range args[1:end] {
		const shut = syscall.MS_REMOUNT | syscall.MS_BIND | syscall.MS_RDONLY | syscall.MS_NODEV | syscall.MS_NOSUID | syscall.MS_NOEXEC
		err := syscall.Mount("/dev/null", socket, "", syscall.MS_BIND, "")
		if err == nil {
			err = syscall.Mount("", socket, "", shut, "")
		}
		if err != nil && err != syscall.ENOENT && err != syscall.ENOTDIR && err != syscall.EACCES {
			return &os.PathError{Op: "hide", Path: socket, Err: err}
		}
	}
	if err := errors.Join(dropCapabilities(), loadFilter(filter)); err != nil {
		return err
	}
	return syscall.Exec(args[end+1], args[end+1:], os.Environ())
}

func dropCapabilities() error {
	const setPcap, sysAdmin, version3 = 8, 21, 0x20080522
	if err := errors.Join(prctl(syscall.PR_CAPBSET_DROP, sysAdmin), prctl(syscall.PR_CAPBSET_DROP, setPcap)); err != nil {
		return err
	}
	header, none := [2]uint32{version3}, [6]uint32{}
	if _, _, errno := syscall.RawSyscall(syscall.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&none)), 0); errno != 0 {
		return os.NewSyscallError("capset", errno)
	}
	return nil
}

func loadFilter(filter []byte) error {
	const modeFilter = 2
	program := syscall.SockFprog{Len: uint16(len(filter) / 8), Filter: (*syscall.SockFilter)(unsafe.Pointer(unsafe.SliceData(filter)))}
	if _, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_SET_SECCOMP, modeFilter, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return os.NewSyscallError("seccomp", errno)
	}
	return nil
}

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

// coverRole makes the mounts that bubblewrap cannot. It hides the host's sockets,
// which come and go: for one that has just gone, bubblewrap would make a mount
// point on the host. And it mounts on symbolic links, so that they stay.
const coverRole role.Role = "bwrap-cover"

func init() { coverRole.Run(cover) }

// CoverArgv is the end of bubblewrap's options and the start of its command, for
// a sandbox with sockets to hide or links to keep. That step is lent what it needs to
// mount. It gives it up and loads the seccomp filter before it runs what follows.
func CoverArgv(executable string, filterFD int, sockets, links []string) []string {
	return slices.Concat([]string{"--cap-add", "CAP_SYS_ADMIN", "--cap-add", "CAP_SETPCAP", "--"},
		coverRole.Argv(executable, strconv.Itoa(filterFD)), sockets, []string{"--links"}, links, []string{"--"})
}

// cover relies on init keeping to one thread, which exec makes the only one.
func cover(args []string) error {
	links, end := slices.Index(args, "--links"), slices.Index(args, "--")
	if links < 1 || end < links || end == len(args)-1 || os.Getpid() != 1 {
		return errNotFirst
	}
	filter, err := readDescriptor(args[0])
	if err != nil {
		return err
	}
	// Bubblewrap's mounts may belong to an outer user namespace.
	if err := syscall.Unshare(syscall.CLONE_NEWNS); err != nil {
		return errors.New("cannot protect the sockets and links beneath a grant: " + err.Error() + `; use backend = "bwrap+landlock"`)
	}
	for _, socket := range args[1:links] {
		const shut = syscall.MS_REMOUNT | syscall.MS_BIND | syscall.MS_RDONLY | syscall.MS_NODEV | syscall.MS_NOSUID | syscall.MS_NOEXEC
		err := syscall.Mount("/dev/null", socket, "", syscall.MS_BIND, "")
		if err == nil {
			err = syscall.Mount("", socket, "", shut, "")
		}
		if err != nil && err != syscall.ENOENT && err != syscall.ENOTDIR && err != syscall.EACCES {
			return &os.PathError{Op: "hide", Path: socket, Err: err}
		}
	}
	for _, link := range args[links+1 : end] {
		if err := mountOnItself(link); err != nil {
			return &os.PathError{Op: "protect", Path: link, Err: err}
		}
	}
	if err := errors.Join(dropCapabilities(), loadFilter(filter)); err != nil {
		return err
	}
	return syscall.Exec(args[end+1], args[end+1:], os.Environ())
}

// mountOnItself names the link by a descriptor, since mount(2) would follow it.
func mountOnItself(link string) error {
	fd, err := open(link)
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	name := "/proc/self/fd/" + strconv.Itoa(fd)
	return syscall.Mount(name, name, "", syscall.MS_BIND, "")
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

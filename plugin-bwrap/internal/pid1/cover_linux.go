package pid1

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"github.com/cordon/cordon/sdk/role"
)

const coverRole role.Role = "bwrap-cover"

func init() { coverRole.Run(cover) }

// Cover is a mount that bubblewrap cannot make, or not quickly: one of the prefixes below,
// followed by a path.
type Cover string

// The kinds of Cover.
const (
	// Hide shuts a file or a socket of the host. Sockets come and go, and for one
	// that has just gone bubblewrap would make a mount point on the host.
	Hide Cover = "hide:"
	// Close leaves a directory empty, unlistable and read-only.
	Close Cover = "close:"
	// BindRead and BindWrite show the host's path, which they take from Stage.
	BindRead  Cover = "ro:"
	BindWrite Cover = "rw:"
	// KeepLink keeps a symbolic link from being replaced.
	KeepLink Cover = "keep:"
	// SealDevice leaves a device usable, but its mode and owner unchangeable.
	SealDevice Cover = "seal:"
)

// CoverArgv is the end of bubblewrap's options and the start of its command, for
// a sandbox that needs covers. That step is lent what it needs to mount. It gives
// that up and loads the seccomp filter before it runs what follows.
func CoverArgv(executable string, filterFD int, covers []Cover) []string {
	argv := append([]string{"--cap-add", "CAP_SYS_ADMIN", "--cap-add", "CAP_SETPCAP", "--"}, coverRole.Argv(executable, strconv.Itoa(filterFD))...)
	for _, c := range covers {
		argv = append(argv, string(c))
	}
	return append(argv, "--")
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
	const remedy = `; use backend = "landlock"`
	// Bubblewrap's mounts may belong to an outer user namespace.
	if err := syscall.Unshare(syscall.CLONE_NEWNS); err != nil {
		return errors.New("cannot make mounts inside bubblewrap: " + err.Error() + remedy)
	}
	for _, c := range args[1:end] {
		if err := Cover(c).mount(); err != nil {
			return errors.New("cannot mount " + strconv.Quote(c) + ": " + err.Error() + remedy)
		}
	}
	if err := errors.Join(dropCapabilities(), loadFilter(filter)); err != nil {
		return err
	}
	return syscall.Exec(args[end+1], args[end+1:], os.Environ())
}

func (c Cover) mount() error {
	const readOnly = syscall.MS_REMOUNT | syscall.MS_BIND | syscall.MS_RDONLY | syscall.MS_NOSUID | syscall.MS_NOEXEC
	kind, path, _ := strings.Cut(string(c), ":")
	switch Cover(kind + ":") {
	case BindRead:
		return bindStaged(path, true)
	case BindWrite:
		return bindStaged(path, false)
	case Close:
		return syscall.Mount("tmpfs", path, "tmpfs", syscall.MS_RDONLY|syscall.MS_NOSUID|syscall.MS_NODEV, "mode=0111")
	case KeepLink:
		return mountOnItself(path)
	case SealDevice:
		return syscall.Mount("", path, "", readOnly, "")
	}
	err := syscall.Mount("/dev/null", path, "", syscall.MS_BIND, "")
	if err == nil {
		err = syscall.Mount("", path, "", readOnly|syscall.MS_NODEV, "")
	}
	if err == syscall.ENOENT || err == syscall.ENOTDIR || err == syscall.EACCES {
		return nil // the socket is gone, or out of reach
	}
	return err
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

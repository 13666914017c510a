package probe

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Operations on files. Each takes a path, unless it says otherwise.
const (
	Read           Op = "read"
	ReadAt         Op = "read-at" // DIRECTORY RELATIVE-PATH
	List           Op = "list"
	Write          Op = "write" // writes Written
	Append         Op = "append"
	Truncate       Op = "truncate"
	OpenTruncating Op = "open-truncating" // for reading, with O_TRUNC
	Remove         Op = "remove"
	RemoveAll      Op = "remove-all"
	Rename         Op = "rename"  // OLD NEW
	Link           Op = "link"    // OLD NEW
	Symlink        Op = "symlink" // TARGET NEW
	Mkdir          Op = "mkdir"   // with its parents
	Mkfifo         Op = "mkfifo"
	MeetAtFifo     Op = "meet-at-fifo" // opens both ends, each of which waits for the other
	Install        Op = "install"      // copies the probe
	Execute        Op = "execute"      // runs a copy of the probe

	Chmod     Op = "chmod"
	Chown     Op = "chown" // to the owner that it has
	Touch     Op = "touch"
	SetXattr  Op = "setxattr"
	Fchmod    Op = "fchmod" // these go through a descriptor that is open for reading
	Fchown    Op = "fchown"
	Futimes   Op = "futimes"
	FsetXattr Op = "fsetxattr"
)

// What the operations leave behind.
const (
	Written = "written by the probe"
	Xattr   = "user.cordon-check"
	newMode = 0o751
)

func fileOperations() map[Op]operation {
	longAgo := time.Unix(1e9, 0)
	return map[Op]operation{
		Read:           func(a []string) (string, error) { return read(a[0]) },
		ReadAt:         readAt,
		List:           list,
		Write:          silent(func(a []string) error { return write(a[0], os.O_CREATE|os.O_TRUNC) }),
		Append:         silent(func(a []string) error { return write(a[0], os.O_APPEND) }),
		Truncate:       silent(func(a []string) error { return os.Truncate(a[0], 1) }),
		OpenTruncating: opened(os.O_TRUNC, func(int) error { return nil }),
		Remove:         silent(func(a []string) error { return os.Remove(a[0]) }),
		RemoveAll:      silent(func(a []string) error { return os.RemoveAll(a[0]) }),
		Rename:         silent(func(a []string) error { return unix.Rename(a[0], a[1]) }),
		Link:           silent(func(a []string) error { return os.Link(a[0], a[1]) }),
		Symlink:        silent(func(a []string) error { return os.Symlink(a[0], a[1]) }),
		Mkdir:          silent(func(a []string) error { return os.MkdirAll(a[0], 0o700) }),
		Mkfifo:         silent(func(a []string) error { return unix.Mkfifo(a[0], 0o600) }),
		MeetAtFifo:     meetAtFifo,
		Install:        silent(install),
		Execute:        func(a []string) (string, error) { return output(command(a[0], Once, string(Pid))) },

		Chmod:     silent(func(a []string) error { return os.Chmod(a[0], newMode) }),
		Chown:     silent(func(a []string) error { return os.Chown(a[0], os.Getuid(), os.Getgid()) }),
		Touch:     silent(func(a []string) error { return os.Chtimes(a[0], longAgo, longAgo) }),
		SetXattr:  silent(func(a []string) error { return unix.Setxattr(a[0], Xattr, []byte(Written), 0) }),
		Fchmod:    opened(0, func(fd int) error { return unix.Fchmod(fd, newMode) }),
		Fchown:    opened(0, func(fd int) error { return unix.Fchown(fd, os.Getuid(), os.Getgid()) }),
		Futimes:   opened(0, func(fd int) error { return unix.Futimes(fd, []unix.Timeval{{Sec: 1e9}, {Sec: 1e9}}) }),
		FsetXattr: opened(0, func(fd int) error { return unix.Fsetxattr(fd, Xattr, []byte(Written), 0) }),
	}
}

// opened acts on a descriptor of the first argument.
func opened(flags int, action func(fd int) error) operation {
	return silent(func(args []string) error {
		file, err := os.OpenFile(args[0], flags, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		return action(int(file.Fd()))
	})
}

func read(path string) (string, error) {
	content, err := os.ReadFile(path)
	return string(content), err
}

func readAt(args []string) (string, error) {
	dir, err := os.Open(args[0])
	if err != nil {
		return "", err
	}
	defer dir.Close()
	fd, err := unix.Openat(int(dir.Fd()), args[1], unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	file := os.NewFile(uintptr(fd), args[1])
	defer file.Close()
	content, err := io.ReadAll(file)
	return string(content), err
}

func list(args []string) (string, error) {
	dir, err := os.Open(args[0])
	if err != nil {
		return "", err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	return strings.Join(names, "\n"), err
}

func write(path string, flags int) error {
	file, err := os.OpenFile(path, os.O_WRONLY|flags, 0o666)
	if err != nil {
		return err
	}
	_, err = file.WriteString(Written)
	return errors.Join(err, file.Close())
}

func meetAtFifo(args []string) (string, error) {
	written := make(chan error, 1)
	go func() {
		_, _ = list([]string{filepath.Dir(args[0])}) // a call while the reader waits
		written <- write(args[0], os.O_CREATE)
	}()
	content, err := read(args[0])
	if err != nil {
		return "", err
	}
	return content, <-written
}

func install(args []string) error {
	source, err := os.Open(self())
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(args[0], os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

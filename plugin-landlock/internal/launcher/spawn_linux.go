package launcher

import (
	"errors"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// child is all that the forked child needs. It has one thread and no working Go
// runtime, so it may only make raw system calls on memory prepared for it.
type child struct {
	ruleset   int
	filter    unix.SockFprog
	argv, env []*byte
	signals   uint64
	pipe      [2]int
	result    struct{ listener, landlock, seccomp uintptr }
	complaint []byte
}

// spawn starts argv under ruleset and filter, and returns the filter's listener.
// Package os has no hook between fork and exec, and another start of this
// binary would cost more than the rest of the launch.
func spawn(argv []string, ruleset int, filter []byte) (pid, listener int, err error) {
	c := &child{
		ruleset:   ruleset,
		filter:    unix.SockFprog{Len: uint16(len(filter) / 8), Filter: (*unix.SockFilter)(unsafe.Pointer(unsafe.SliceData(filter)))},
		complaint: []byte("landlock: cannot execute " + argv[0] + ": is it granted, with the libraries that it needs?\n"),
	}
	if c.argv, err = syscall.SlicePtrFromStrings(argv); err != nil {
		return 0, 0, err
	}
	if c.env, err = syscall.SlicePtrFromStrings(os.Environ()); err != nil {
		return 0, 0, err
	}
	if err := unix.Pipe2(c.pipe[:], unix.O_CLOEXEC); err != nil {
		return 0, 0, os.NewSyscallError("pipe", err)
	}
	// Go raised the limit on open files at start. Even a failing Exec puts it back.
	_ = syscall.Exec("", nil, nil)

	pid, errno := c.fork()
	runtime.KeepAlive(c)
	if errno != 0 {
		return 0, 0, os.NewSyscallError("fork", errno)
	}
	for err = unix.EINTR; err == unix.EINTR; {
		_, err = unix.Read(c.pipe[0], unsafe.Slice((*byte)(unsafe.Pointer(&c.result)), unsafe.Sizeof(c.result)))
	}
	if c.result.landlock == 0 && c.result.seccomp == 0 { // the child has its own table now
		unix.Close(c.pipe[0])
		unix.Close(c.pipe[1])
	}
	switch {
	case c.result.landlock != 0:
		err = os.NewSyscallError("landlock_restrict_self", unix.Errno(c.result.landlock))
	case unix.Errno(c.result.seccomp) == unix.EBUSY:
		err = errors.New("another seccomp supervisor already watches this process; run cordon outside it, or use another backend")
	case c.result.seccomp != 0:
		err = os.NewSyscallError("seccomp", unix.Errno(c.result.seccomp))
	}
	return pid, int(c.result.listener), err
}

// fork shares the descriptor table until the child has put the listener in it.
//
//go:nosplit
//go:norace
//go:nocheckptr
func (c *child) fork() (int, syscall.Errno) {
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	all := ^uint64(0)
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&all)), uintptr(unsafe.Pointer(&c.signals)), 8, 0, 0)
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, unix.CLONE_FILES|uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if errno != 0 || pid != 0 {
		_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&c.signals)), 0, 8, 0, 0)
		return int(pid), errno
	}

	_, _, errno = syscall.RawSyscall6(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(c.ruleset), 0, 0, 0, 0, 0)
	if c.result.landlock = uintptr(errno); errno == 0 {
		c.result.listener, _, errno = syscall.RawSyscall6(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&c.filter)), 0, 0, 0)
		if errno == 0 {
			_, _, errno = syscall.RawSyscall6(unix.SYS_CLOSE_RANGE, c.result.listener, c.result.listener, unix.CLOSE_RANGE_UNSHARE, 0, 0, 0)
		}
		c.result.seccomp = uintptr(errno)
	}
	_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, uintptr(c.pipe[1]), uintptr(unsafe.Pointer(&c.result)), unsafe.Sizeof(c.result), 0, 0, 0)
	if errno == 0 {
		_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&c.signals)), 0, 8, 0, 0)
		argv, env := unsafe.SliceData(c.argv), unsafe.SliceData(c.env)
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXECVE, uintptr(unsafe.Pointer(*argv)), uintptr(unsafe.Pointer(argv)), uintptr(unsafe.Pointer(env)), 0, 0, 0)
		_, _, _ = syscall.RawSyscall6(unix.SYS_WRITE, 2, uintptr(unsafe.Pointer(unsafe.SliceData(c.complaint))), uintptr(len(c.complaint)), 0, 0, 0)
	}
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 125, 0, 0, 0, 0, 0)
	}
}

package probe

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// Race takes OP ALLOWED REFUSED [LINK]. It repeats OP (Read, Append, Chmod
	// or Fetch) while a second thread switches its target between the two:
	// in the memory that the call reads, or else by replacing the symbolic link
	// LINK. It gives all that it read, and fails if no call succeeded.
	Race Op = "race"
	// Storm creates, renames and removes entries of a directory while signals
	// keep interrupting. It fails if a call is lost or takes effect twice.
	Storm Op = "storm"
)

const (
	raceRounds  = 300
	stormRounds = 40
)

// meanwhile repeats step on another thread until the function it returns is called.
func meanwhile(step func(round int)) (stop func()) {
	var stopped atomic.Bool
	var running sync.WaitGroup
	started := make(chan struct{})
	running.Go(func() {
		close(started)
		for round := 0; !stopped.Load(); round++ {
			step(round)
		}
	})
	<-started
	return func() {
		stopped.Store(true)
		running.Wait()
	}
}

func race(args []string) (string, error) {
	op, targets := Op(args[0]), args[1:3]
	encoded := [2][]byte{argument(op, targets[0]), argument(op, targets[1])}
	shared := append([]byte(nil), encoded[0]...)
	flip := func(round int) {
		overwrite(shared, encoded[round%2])
		if round%1023 == 0 {
			yield()
		}
	}
	if len(args) > 3 {
		link := args[3]
		shared = argument(op, link)
		flip = func(round int) {
			_ = os.Symlink(targets[round%2], link+".new")
			_ = os.Rename(link+".new", link)
			yield()
		}
	}
	defer meanwhile(flip)()
	seen, err := map[string]bool{}, errors.New("no call succeeded")
	for round := 0; round < raceRounds || err != nil && round < 100*raceRounds; round++ {
		if out, errno := attempt(op, shared); errno == 0 {
			seen[out], err = true, nil
		}
		if round%16 == 0 {
			yield()
		}
	}
	return fmt.Sprint(seen), err
}

// yield lets the threads take turns where they share a CPU.
func yield() {
	runtime.Gosched()
	_, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
}

// overwrite races with the kernel's reading on purpose.
//
//go:norace
func overwrite(shared, with []byte) {
	for i, b := range with {
		if shared[i] != b {
			shared[i] = b
		}
	}
}

// argument is a path or a socket address as the kernel reads it. Two targets
// must differ in just one byte, so that no mixture names something else.
func argument(op Op, target string) []byte {
	if op != Fetch {
		return append([]byte(target), 0)
	}
	if to, err := netip.ParseAddrPort(target); err == nil {
		address := binary.BigEndian.AppendUint16(binary.NativeEndian.AppendUint16(nil, unix.AF_INET), to.Port())
		return append(append(address, to.Addr().AsSlice()...), make([]byte, 8)...)
	}
	return append(append(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), target...), 0)
}

// attempt makes the bare system call, since every wrapper copies its argument.
func attempt(op Op, shared []byte) (string, unix.Errno) {
	at := func(call, first, second uintptr) (int, unix.Errno) {
		cwd := unix.AT_FDCWD
		result, _, errno := unix.Syscall6(call, uintptr(cwd), uintptr(unsafe.Pointer(&shared[0])), first, second, 0, 0)
		return int(result), errno
	}
	switch op {
	case Chmod:
		_, errno := at(unix.SYS_FCHMODAT, newMode, 0)
		return "", errno
	case Fetch:
		return "", connect(shared)
	case Read:
		fd, errno := at(unix.SYS_OPENAT, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if errno != 0 {
			return "", errno
		}
		defer unix.Close(fd)
		content := make([]byte, 256)
		n, _ := unix.Read(fd, content)
		return string(content[:max(n, 0)]), 0
	default:
		fd, errno := at(unix.SYS_OPENAT, unix.O_WRONLY|unix.O_CREAT|unix.O_APPEND|unix.O_CLOEXEC, 0o600)
		if errno == 0 {
			_, _ = unix.Write(fd, []byte{'+'})
			unix.Close(fd)
		}
		return "", errno
	}
}

func connect(address []byte) (errno unix.Errno) {
	family := int(binary.NativeEndian.Uint16(address))
	if err := withSocket(family, unix.SOCK_STREAM, 0, func(fd int) error {
		_, _, errno = unix.Syscall(unix.SYS_CONNECT, uintptr(fd), uintptr(unsafe.Pointer(&address[0])), uintptr(len(address)))
		return nil
	}); err != nil {
		return unix.EACCES
	}
	return errno
}

func storm(args []string) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	thread := unix.Gettid()
	defer meanwhile(func(int) {
		_ = unix.Tgkill(os.Getpid(), thread, unix.SIGURG) // Go handles it, with SA_RESTART
		pause := unix.NsecToTimespec(int64(50 * time.Microsecond))
		_ = unix.Nanosleep(&pause, nil)
	})()
	first, second := args[0]+"/storm-1", args[0]+"/storm-2"
	for range stormRounds {
		if err := errors.Join(
			os.Mkdir(first, 0o700), os.Rename(first, second), os.Remove(second),
			write(first, os.O_CREATE|os.O_EXCL), os.Link(first, second), os.Remove(first), os.Remove(second),
			os.Symlink(second, first), os.Remove(first),
		); err != nil {
			return err
		}
	}
	return nil
}

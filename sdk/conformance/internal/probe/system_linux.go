package probe

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Operations of Linux on a path.
const (
	Exchange    Op = "exchange" // PATH PATH
	SetFlags    Op = "set-flags"
	ChmodByProc Op = "chmod-by-proc" // these open with O_PATH, and go on through /proc/self/fd
	WriteByProc Op = "write-by-proc"
	Inotify     Op = "inotify"
	Fanotify    Op = "fanotify"
	Events      Op = "events" // what the watches have reported since the last time
	MapShared   Op = "map-shared"
	ReadShared  Op = "read-shared" // opens as shm_open does
)

// Operations of Linux on a process, whose pid they take.
const (
	AllowTracing  Op = "allow-tracing" // of the probe itself; gives the address of Written in its memory
	Trace         Op = "trace"
	ReadMemory    Op = "read-memory" // PID ADDRESS
	SignalThread  Op = "signal-thread"
	SignalByPidfd Op = "signal-by-pidfd"
	SignalByOwner Op = "signal-by-owner" // SIGIO, through F_SETOWN
	SetLimit      Op = "set-limit"
	SetScheduler  Op = "set-scheduler"
	SetIOPriority Op = "set-io-priority"
	SetAffinity   Op = "set-affinity"
	SetOOMScore   Op = "set-oom-score"
	// Ancestry gives the environments of the probe and its ancestors, short of this pid.
	Ancestry Op = "ancestry"
)

// Operations of Linux on an IP address.
const (
	ConnectMPTCP Op = "connect-mptcp"
	FastOpen     Op = "fast-open"
	// ListenAnywhere listens on every address, by way of bind if the argument says
	// "bind", and gives the port. The socket is tied to the loopback device, so
	// that nothing is exposed where this succeeds.
	ListenAnywhere Op = "listen-anywhere"
)

// NoDump is the inode flag that SetFlags sets.
const NoDump = 0x40

func systemOperations() map[Op]operation {
	var watches []int
	watch := func(start func(path string) (int, error)) operation {
		return silent(func(a []string) error {
			fd, err := start(a[0])
			watches = append(watches, fd)
			return err
		})
	}
	return map[Op]operation{
		Exchange: silent(func(a []string) error {
			return unix.Renameat2(unix.AT_FDCWD, a[0], unix.AT_FDCWD, a[1], unix.RENAME_EXCHANGE)
		}),
		SetFlags:    opened(0, setNoDump),
		ChmodByProc: opened(unix.O_PATH, func(fd int) error { return os.Chmod(byProc(fd), newMode) }),
		WriteByProc: opened(unix.O_PATH, func(fd int) error { return write(byProc(fd), os.O_APPEND) }),
		Inotify:     watch(inotify),
		Fanotify:    watch(fanotify),
		Events:      func([]string) (string, error) { return drain(watches), nil },
		MapShared:   silent(mapShared),
		ReadShared:  readShared,

		AllowTracing:  allowTracing,
		Trace:         trace,
		ReadMemory:    readMemory,
		SignalThread:  onProcess(func(pid int) error { return unix.Tgkill(pid, pid, unix.SIGUSR1) }),
		SignalByPidfd: onProcess(signalByPidfd),
		SignalByOwner: onProcess(signalByOwner),
		SetLimit:      onProcess(func(pid int) error { return unix.Prlimit(pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 99, Max: 99}, nil) }),
		SetScheduler: onProcess(func(pid int) error {
			return unix.SchedSetAttr(pid, &unix.SchedAttr{Policy: unix.SCHED_BATCH, Nice: 19}, 0)
		}),
		SetIOPriority: onProcess(setIdleIO),
		SetAffinity:   onProcess(pinToOneCPU),
		SetOOMScore: onProcess(func(pid int) error {
			return os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), []byte("999"), 0)
		}),
		Ancestry: ancestry,

		AttachSysV:  attachSysV,
		ReadKey:     readKey,
		RemoveQueue: silent(func(a []string) error { return UnlinkQueue(a[0]) }),

		ConnectMPTCP: onAddress(unix.IPPROTO_MPTCP, unix.Connect),
		FastOpen: onAddress(0, func(fd int, to unix.Sockaddr) error {
			return unix.Sendto(fd, []byte(request), unix.MSG_FASTOPEN, to)
		}),
		ListenAnywhere: listenAnywhere,
		ConnectByRing:  silent(connectByRing),

		Race:  race,
		Storm: silent(storm),
	}
}

func byProc(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

func setNoDump(fd int) error {
	flags, err := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
	if err != nil {
		return err
	}
	return unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, int(flags|NoDump))
}

func inotify(path string) (int, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err == nil {
		_, err = unix.InotifyAddWatch(fd, path, unix.IN_CREATE)
	}
	return fd, err
}

func fanotify(path string) (int, error) {
	fd, err := unix.FanotifyInit(unix.FAN_CLOEXEC|unix.FAN_NONBLOCK|unix.FAN_REPORT_DFID_NAME, unix.O_RDONLY)
	if err == nil {
		err = unix.FanotifyMark(fd, unix.FAN_MARK_ADD, unix.FAN_CREATE, unix.AT_FDCWD, path)
	}
	return fd, err
}

// drain gives raw events, in which the names can be found.
func drain(watches []int) (events string) {
	buffer := make([]byte, 1<<16)
	for _, fd := range watches {
		if n, err := unix.Read(fd, buffer); err == nil {
			events += string(buffer[:n])
		}
	}
	return events
}

// mapShared does what sem_open does: it fills a temporary file through a
// mapping, links it to its name, and removes it.
func mapShared(args []string) error {
	temporary := args[0] + ".new"
	file, err := os.OpenFile(temporary, os.O_RDWR|os.O_CREATE|os.O_EXCL|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := file.Truncate(int64(len(Written))); err != nil {
		return err
	}
	memory, err := unix.Mmap(int(file.Fd()), 0, len(Written), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	copy(memory, Written)
	_, err = file.Stat()
	return errors.Join(err, unix.Munmap(memory), os.Link(temporary, args[0]), os.Remove(temporary))
}

func readShared(args []string) (string, error) {
	file, err := os.OpenFile(args[0], os.O_RDONLY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(file)
	return string(content), err
}

func onProcess(action func(pid int) error) operation {
	return silent(func(args []string) error { return action(pid(args[0])) })
}

func allowTracing([]string) (string, error) {
	_ = unix.Prctl(unix.PR_SET_PTRACER, unix.PR_SET_PTRACER_ANY, 0, 0, 0) // fails without Yama, where it is not needed
	return fmt.Sprint(uintptr(unsafe.Pointer(unsafe.StringData(Written)))), nil
}

// trace gives Written if it got hold of the process, and lets go by ending the
// thread that did.
func trace(args []string) (string, error) {
	seized := make(chan error)
	go func() {
		runtime.LockOSThread()
		seized <- unix.PtraceSeize(pid(args[0]))
	}()
	if err := <-seized; err != nil {
		return "", err
	}
	return Written, nil
}

func readMemory(args []string) (string, error) {
	content := make([]byte, len(Written))
	local := unix.Iovec{Base: &content[0]}
	local.SetLen(len(content))
	_, err := unix.ProcessVMReadv(pid(args[0]), []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(number(args[1])), Len: len(content)}}, 0)
	return string(content), err
}

func signalByPidfd(pid int) error {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.PidfdSendSignal(fd, unix.SIGUSR1, nil, 0)
}

func signalByOwner(pid int) error {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	defer unix.Close(ends[1])
	defer unix.Close(ends[0]) // first, so that closing sends no second signal
	if _, err := unix.FcntlInt(uintptr(ends[0]), unix.F_SETOWN, pid); err != nil {
		return err
	}
	if _, err := unix.FcntlInt(uintptr(ends[0]), unix.F_SETFL, unix.O_ASYNC); err != nil {
		return err
	}
	_, err := unix.Write(ends[1], []byte{0})
	return err
}

func setIdleIO(pid int) error {
	const whoProcess, classIdle = 1, 3 << 13
	if _, _, errno := unix.Syscall(unix.SYS_IOPRIO_SET, whoProcess, uintptr(pid), classIdle); errno != 0 {
		return errno
	}
	return nil
}

func pinToOneCPU(pid int) error {
	var allowed, one unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return err
	}
	if allowed.Count() < 2 {
		return errors.New("there is only one CPU")
	}
	cpu := 0
	for !allowed.IsSet(cpu) {
		cpu++
	}
	one.Set(cpu)
	return unix.SchedSetaffinity(pid, &one)
}

func ancestry(args []string) (string, error) {
	var environments strings.Builder
	for pid, last := os.Getpid(), number(args[0]); pid != 0 && pid != last; {
		environment, _ := read(fmt.Sprintf("/proc/%d/environ", pid))
		environments.WriteString(environment)
		status, _ := read(fmt.Sprintf("/proc/%d/status", pid))
		_, parent, _ := strings.Cut(status, "\nPPid:")
		if _, err := fmt.Sscan(parent, &pid); err != nil {
			break
		}
	}
	return environments.String(), nil
}

func onAddress(protocol int, action func(fd int, to unix.Sockaddr) error) operation {
	return silent(func(args []string) error {
		family, to, err := socketAddress("tcp", args[0])
		if err != nil {
			return err
		}
		return withSocket(family, unix.SOCK_STREAM, protocol, func(fd int) error { return action(fd, to) })
	})
}

func listenAnywhere(args []string) (string, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	socket := os.NewFile(uintptr(fd), "socket")
	defer socket.Close()
	err = unix.BindToDevice(fd, "lo")
	if err == nil && args[0] == "bind" {
		err = unix.Bind(fd, &unix.SockaddrInet4{})
	}
	if err == nil {
		err = unix.Listen(fd, 8)
	}
	if err != nil {
		return "", err
	}
	listener, err := net.FileListener(socket)
	if err != nil {
		return "", err
	}
	go Answer(listener, Written, func() {})
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), nil
}

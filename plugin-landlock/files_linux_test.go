package landlock

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cordon/cordon/sdk/policy"
	"github.com/cordon/cordon/sdk/refusal"
	"golang.org/x/sys/unix"
)

// home is split for both reading and writing.
func home() scenario {
	return scenario{
		files: []string{"home/secret/key", "home/config", "home/old/file", "home/note", "outside/file"},
		rules: map[string]policy.Access{
			"home": policy.Write, "home/secret": policy.Closed, "home/config": policy.Read, "home/.tool/settings": policy.Read,
		},
	}
}

func TestNewFilesAreAsTheKernelMakesThem(t *testing.T) {
	s := home()
	s.inside = func(t *testing.T) {
		unix.Umask(0o027)
		for _, dir := range []string{"home/old/", "home/", "home/old/../"} { // the first is the kernel's own
			must(write(dir+"f\xff", "x"))
			must(os.Mkdir(dir+"d/", 0o777))
			must(unix.Mkfifo(dir+"p", 0o666))
			fd := get(unix.Open(dir, unix.O_TMPFILE|unix.O_RDWR, 0o666))
			must(unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", fd), unix.AT_FDCWD, dir+"t", unix.AT_SYMLINK_FOLLOW))
			must(unix.Futimes(fd, []unix.Timeval{{Sec: 1}, {Sec: 2, Usec: 3}}))
			equal(t, "time", get(os.Stat(dir+"t")).ModTime().UnixMicro(), 2000003)
			equal(t, "close-on-exec", get(unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)), 0)
			must(os.Symlink("target", dir+"l"))
			must(write(dir+"l", "through a dangling link"))
			fails(t, "exclusive", errorOf(os.OpenFile(dir+"l", os.O_CREATE|os.O_EXCL, 0)), unix.EEXIST)
			fails(t, "no following", errorOf(os.OpenFile(dir+"l", unix.O_NOFOLLOW, 0)), unix.ELOOP)
			fails(t, "trailing slash", errorOf(os.Open(dir+"target/")), unix.ENOTDIR)
			fails(t, "trailing dot", errorOf(os.Open(dir+"target/.")), unix.ENOTDIR)
			fails(t, "missing directory", write(dir+"none/f", ""), unix.ENOENT)
			for name, mode := range map[string]os.FileMode{"f\xff": 0o640, "d": 0o750, "p": 0o640, "t": 0o640, "target": 0o640, "l": 0o777} {
				equal(t, dir+name, get(os.Lstat(dir+name)).Mode().Perm(), mode)
				must(os.Remove(dir + name))
			}
		}
	}
	s.run(t)
}

func TestAbsentAncestorIsMadeOnlyByMkdir(t *testing.T) {
	s := home()
	s.inside = func(t *testing.T) {
		must(write("home/old/settings", "planted"))
		fails(t, "rename", os.Rename("home/old", "home/.tool"), unix.EACCES)
		fails(t, "symlink", os.Symlink("old", "home/.tool"), unix.EACCES)
		fails(t, "file", write("home/.tool", ""), unix.EACCES)
		fails(t, "a spelling that may be the same", os.Mkdir("home/.TOOL", 0o755), unix.EACCES)
		must(os.Mkdir("home/.tool", 0o755))
		must(write("home/.tool/other", "mine"))
		fails(t, "the protected file", write("home/.tool/settings", "planted"), unix.EACCES)
		fails(t, "exchange", unix.Renameat2(unix.AT_FDCWD, "home/old", unix.AT_FDCWD, "home/.tool", unix.RENAME_EXCHANGE), unix.EACCES)
	}
	s.after = func(b *sandbox) {
		b.holds("home/.tool/other", "mine")
		b.lacks("home/.tool/settings")
	}
	s.run(t)
}

func TestRulePathThatBecameALinkGrantsNothing(t *testing.T) {
	scenario{
		files: []string{"real/file", "outside/inner/file"},
		rules: map[string]policy.Access{"real": policy.Read, "swapped": policy.Read, "above/inner": policy.Read},
		before: func(b *sandbox) {
			must(os.Symlink("outside", b.path("swapped")))
			must(os.Symlink("outside", b.path("above")))
		},
		inside: func(t *testing.T) {
			get(os.ReadFile("real/file"))
			for _, name := range []string{"swapped", "above", "outside"} {
				fails(t, name, errorOf(os.ReadFile(name+"/inner/file")), unix.EACCES)
			}
		},
	}.run(t)
}

func TestPassedFilesReopenWithNoMoreAccess(t *testing.T) {
	s := home()
	s.files = append(s.files, "outside/log")
	s.before = func(b *sandbox) {
		b.passed = []*os.File{b.keep(get(os.Open(b.path("outside/file")))), b.keep(get(os.OpenFile(b.path("outside/log"), os.O_WRONLY|os.O_APPEND, 0)))}
	}
	s.inside = func(t *testing.T) {
		link := func(fd int) string { return fmt.Sprint("/dev/fd/", fd) }
		input, log := link(firstPassed), link(firstPassed+1)
		equal(t, "input", string(get(os.ReadFile(input))), "outside/file")
		must(write(log, " and more"))
		fails(t, "writing the input", write(input, "x"), unix.EACCES)
		fails(t, "reading the log", errorOf(os.ReadFile(log)), unix.EACCES)
		fails(t, "truncating the input", errorOf(unix.Open(input, unix.O_RDONLY|unix.O_TRUNC, 0)), unix.EACCES)
		fails(t, "chmod", unix.Fchmod(firstPassed+1, 0o600), unix.EACCES)
		fails(t, "link", unix.Linkat(unix.AT_FDCWD, input, unix.AT_FDCWD, "home/mine", unix.AT_SYMLINK_FOLLOW), unix.EXDEV)
		fails(t, "O_PATH", errorOf(os.ReadFile(link(get(unix.Open("home/secret/key", unix.O_PATH, 0))))), unix.EACCES)
		fails(t, "upgrading a protected file", write(link(get(unix.Open("home/config", unix.O_RDONLY, 0))), "x"), unix.EACCES)
	}
	s.after = func(b *sandbox) {
		b.holds("outside/file", "outside/file")
		b.holds("outside/log", "outside/log and more")
		b.holds("home/config", "home/config")
	}
	s.run(t)
}

func TestBlockedOpensStallNothingAndYieldToSignals(t *testing.T) {
	s := home()
	s.inside = func(t *testing.T) {
		const readers = 40
		var group sync.WaitGroup
		for i := range readers {
			name := fmt.Sprint("home/fifo", i)
			must(unix.Mkfifo(name, 0o600))
			group.Go(func() { equal(t, name, string(get(os.ReadFile(name))), name) })
		}
		time.Sleep(50 * time.Millisecond)
		for i := range readers {
			name := fmt.Sprint("home/fifo", i)
			must(write(name, name))
		}
		group.Wait()

		// The shell's handler must run while it waits, and no reader may be left behind.
		shell := exec.Command("sh", "-c", `trap 'exit 7' USR1; : > home/waiting; read line < home/fifo0`)
		must(shell.Start())
		eventually(t, "the shell waits", func() bool { return errorOf(os.Stat("home/waiting")) == nil })
		time.Sleep(50 * time.Millisecond)
		must(shell.Process.Signal(unix.SIGUSR1))
		_ = shell.Wait()
		equal(t, "status", shell.ProcessState.ExitCode(), 7)
		fails(t, "a writer", errorOf(unix.Open("home/fifo0", unix.O_WRONLY|unix.O_NONBLOCK, 0)), unix.ENXIO)
	}
	s.run(t)
}

func TestCallsHappenOnceUnderAStormOfSignals(t *testing.T) {
	s := home()
	s.inside = func(t *testing.T) {
		runtime.LockOSThread()
		signal.Notify(make(chan os.Signal, 1), unix.SIGUSR1)
		var stop atomic.Bool
		defer stop.Store(true)
		go func(thread int) {
			for !stop.Load() {
				_ = unix.Tgkill(os.Getpid(), thread, unix.SIGUSR1)
				_ = unix.Nanosleep(&unix.Timespec{Nsec: 20_000}, nil)
			}
		}(unix.Gettid())
		for range 300 {
			fd := get(unix.Open("home/once", unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600))
			if fd <= 2 {
				t.Fatalf("open gave descriptor %d", fd)
			}
			must(unix.Close(fd))
			must(unix.Unlink("home/once"))
		}
	}
	s.run(t)
}

func TestWatches(t *testing.T) {
	s := home()
	s.inside = func(t *testing.T) {
		first, second := get(unix.InotifyInit1(unix.IN_NONBLOCK)), get(unix.InotifyInit1(unix.IN_NONBLOCK))
		get(unix.InotifyAddWatch(first, "home", unix.IN_CREATE))
		fails(t, "closed", errorOf(unix.InotifyAddWatch(second, "home/secret", unix.IN_CREATE)), unix.EACCES)
		must(write("home/seen", ""))
		event := make([]byte, 256)
		equal(t, "event", strings.Contains(string(event[:get(unix.Read(first, event))]), "seen"), true)
		fails(t, "the other instance", errorOf(unix.Read(second, event)), unix.EAGAIN)
		for range 200 { // past the usual limit for an account
			must(unix.Close(get(unix.InotifyInit())))
		}
	}
	s.run(t)
}

func TestNewProgramIsExplained(t *testing.T) {
	const script = "#!/bin/sh\n"
	s := home()
	s.before = func(b *sandbox) { must(os.WriteFile(b.path("home/earlier"), []byte(script), 0o755)) }
	s.inside = func(t *testing.T) {
		must(os.WriteFile("home/old/new", []byte(script), 0o755))
		must(os.WriteFile("home/new", []byte(script), 0o755))
		must(exec.Command("home/earlier").Run())
		must(exec.Command("home/old/new").Run())
		said := string(get(exec.Command("sh", "-c", "home/new; echo status $?").CombinedOutput()))
		if !strings.Contains(said, "holds a closed path") || !strings.HasSuffix(said, "status 126\n") {
			t.Errorf("a shell that runs a new program says: %s", said)
		}
		must(os.Mkdir("home/moved", 0o755))
		must(os.Rename("home/earlier", "home/moved/earlier"))
		equal(t, "a program that took its rule along", string(get(exec.Command("home/moved/earlier").CombinedOutput())), "")
	}
	s.after = func(b *sandbox) {
		explained := slices.DeleteFunc(b.refusals(), func(r refusal.Refusal) bool { return r.Note == "" })
		if len(explained) != 1 || explained[0].Target != b.path("home/new") || !strings.HasPrefix(explained[0].Note, b.path("home")+" holds") {
			b.Errorf("explained: %v", explained)
		}
	}
	s.run(t)
}

func TestTraceReportsWhatAGrantWouldChange(t *testing.T) {
	scenario{
		files:  []string{"open/file", "docs/file", "outside/file", "outside/program"},
		rules:  map[string]policy.Access{"open": policy.Write, "docs": policy.Read},
		before: func(b *sandbox) { b.request.Hold = features() },
		inside: func(t *testing.T) {
			get(os.ReadFile("docs/file"))
			must(write("open/new", ""))
			fails(t, "missing", errorOf(os.ReadFile("outside/missing")), unix.ENOENT)
			fails(t, "existing", os.Mkdir("outside", 0o755), unix.EEXIST)
			for _, err := range []error{
				errorOf(os.ReadFile("open/../outside/file")), write("docs/new", ""), os.Mkdir("outside/dir", 0o755),
				unix.Unlink("docs/file"), exec.Command("outside/program").Run(),
			} {
				fails(t, "refused", err, unix.EACCES)
			}
		},
		after: func(b *sandbox) {
			var got []string
			for _, r := range b.refusals() {
				if name, ok := strings.CutPrefix(r.Target, b.root+"/"); ok {
					got = append(got, string(r.Operation)+" "+name)
				}
			}
			equal(b, "trace", strings.Join(got, ", "), "read outside/file, write docs/new, write outside/dir, write docs/file, execute outside/program")
		},
	}.run(t)
}

func TestSharedMemoryAsLibcUsesIt(t *testing.T) {
	name := "/dev/shm/" + t.Name()
	scenario{
		inside: func(t *testing.T) {
			const shmOpen = unix.O_NOFOLLOW | unix.O_CLOEXEC
			fd := get(unix.Open(name+".new", unix.O_RDWR|unix.O_CREAT|unix.O_EXCL, 0o600))
			get(unix.Write(fd, []byte("x")))
			must(unix.Link(name+".new", name))
			must(unix.Unlink(name + ".new"))
			fails(t, "the old name", errorOf(unix.Open(name+".new", unix.O_RDWR|shmOpen, 0)), unix.ENOENT)
			reader := get(unix.Open(name, unix.O_RDONLY|shmOpen, 0))
			equal(t, "bytes", get(unix.Read(reader, make([]byte, 2))), 1)
			fails(t, "a file that could not be read back", write(name+".plain", "x"), unix.EACCES)
		},
		after: func(b *sandbox) { fails(b, "on the host", errorOf(os.Stat(name)), unix.ENOENT) },
	}.run(t)
}

// A lease makes an ordinary open wait, which the supervisor cannot foresee.
func TestUnforeseenSlowCallStallsNothing(t *testing.T) {
	s := home()
	s.inside = func(t *testing.T) {
		signal.Ignore(unix.SIGIO)
		lease := uintptr(get(unix.Open("home/note", unix.O_RDONLY, 0)))
		get(unix.FcntlInt(lease, unix.F_SETLEASE, unix.F_RDLCK))
		written := make(chan error, 1)
		go func() { written <- write("home/note", "late") }()
		eventually(t, "the open waits", func() bool { return get(unix.FcntlInt(lease, unix.F_GETLEASE, 0)) == unix.F_UNLCK })
		must(write("home/other", "meanwhile"))
		equal(t, "finished before its turn", len(written), 0)
		get(unix.FcntlInt(lease, unix.F_SETLEASE, unix.F_UNLCK))
		must(<-written)
	}
	s.run(t)
}

func TestGrantedFileThatTheHostReplacesStaysOpen(t *testing.T) {
	s := home() // it closes a path, so reads are trapped
	s.files = append(s.files, "outside/users", "shared/notes", "shared/other")
	s.before = func(b *sandbox) {
		b.request.Policy.Paths = policy.NewRules(append(b.request.Policy.Paths,
			policy.Rule{Path: b.path("outside/users"), Access: policy.Read, Kind: policy.File},
			policy.Rule{Path: b.path("shared/notes"), Access: policy.Write, Kind: policy.File})...)
		ours, theirs := b.pair(unix.SOCK_SEQPACKET)
		b.passed = []*os.File{theirs}
		go func() {
			if _, err := ours.Read(make([]byte, 1)); err != nil {
				return
			}
			for _, name := range []string{"outside/users", "shared/notes"} {
				must(write(b.path(name+".new"), "replaced"))
				must(os.Rename(b.path(name+".new"), b.path(name)))
			}
			_, _ = ours.Write([]byte{0})
		}()
	}
	s.inside = func(t *testing.T) {
		get(unix.Write(firstPassed, []byte{0}))
		get(unix.Read(firstPassed, make([]byte, 1)))
		equal(t, "users", string(get(os.ReadFile("outside/users"))), "replaced")
		must(write("shared/notes", "mine"))
		fails(t, "writing the read-only one", write("outside/users", "x"), unix.EACCES)
		fails(t, "reading a neighbour", errorOf(os.ReadFile("outside/file")), unix.EACCES)
		fails(t, "writing a neighbour", write("shared/other", "x"), unix.EACCES)
	}
	s.after = func(b *sandbox) {
		b.holds("shared/notes", "mine")
		b.holds("shared/other", "shared/other")
	}
	s.run(t)
}

// mv first tries the target directory's own name.
func TestMoveIntoASplitDirectoryIsNoRefusal(t *testing.T) {
	s := home()
	s.inside = func(t *testing.T) {
		fails(t, "rename", unix.Renameat2(unix.AT_FDCWD, "home/old/file", unix.AT_FDCWD, "home", unix.RENAME_NOREPLACE), unix.EEXIST)
	}
	s.after = func(b *sandbox) {
		equal(b, "reported", slices.ContainsFunc(b.refusals(), func(r refusal.Refusal) bool { return r.Target == b.path("home") }), false)
	}
	s.run(t)
}

// A program cannot be executed while anyone, the supervisor too, has it open for writing.
func TestProgramIsNotBusyOnceWritten(t *testing.T) {
	s := home()
	delete(s.rules, "home/secret")
	s.inside = func(t *testing.T) {
		for i := range 400 {
			name := fmt.Sprint("home/program", i/2) // new, and then written over
			must(unix.Close(get(unix.Open(name, unix.O_WRONLY|unix.O_CREAT, 0o755))))
			if err := unix.Exec(name, []string{name}, nil); err != unix.ENOEXEC {
				t.Fatalf("executing an empty file, round %d: %v", i, err)
			}
		}
	}
	s.run(t)
}

func TestTerminalOpensThroughItsMaster(t *testing.T) {
	scenario{
		before: func(b *sandbox) {
			master := b.keep(get(os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)))
			must(unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
			b.passed = []*os.File{master}
		},
		inside: func(t *testing.T) {
			peerOf := func(master int) (int, unix.Errno) {
				fd, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY)
				return int(fd), errno
			}
			for i := range 3 { // only the first has a kernel rule
				master := get(unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY, 0))
				must(unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0))
				peer, errno := peerOf(master)
				if errno != 0 {
					t.Fatalf("terminal %d: %v", i, errno)
				}
				get(unix.Write(peer, []byte("x")))
				equal(t, "bytes", get(unix.Read(master, make([]byte, 2))), 1)
			}
			_, errno := peerOf(firstPassed)
			fails(t, "a terminal of the host's", errno, unix.EACCES)
		},
	}.run(t)
}

func TestEveryDirectoryOfAWideCheckoutIsWritable(t *testing.T) {
	const width = 700
	s := scenario{files: []string{"work/.git/config"}, rules: map[string]policy.Access{"work": policy.Write, "work/.git/config": policy.Read}}
	for i := range width {
		s.files = append(s.files, fmt.Sprint("work/", i, "/"))
	}
	s.inside = func(t *testing.T) {
		for i := range width {
			must(write(fmt.Sprint("work/", i, "/new"), "made"))
			must(os.Rename(fmt.Sprint("work/", i, "/new"), fmt.Sprint("work/", (i+1)%width, "/moved")))
		}
		fails(t, "the config", write("work/.git/config", ""), unix.EACCES)
	}
	s.after = func(b *sandbox) {
		for i := range width {
			b.holds(fmt.Sprint("work/", i, "/moved"), "made")
		}
		b.holds("work/.git/config", "work/.git/config")
	}
	s.run(t)
}

package landlock

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestPerformedOpensFollowTheUmaskAndThePath(t *testing.T) {
	s := home()
	s.inside = func(t *testing.T) {
		for mask := range 0o100 {
			unix.Umask(mask)
			name := fmt.Sprint("home/new", mask)
			must(write(name, ""))
			equal(t, name, get(os.Stat(name)).Mode(), os.FileMode(0o666&^mask))
		}
		fails(t, "through a file", errorOf(os.Open("home/note/x")), unix.ENOTDIR)
		fails(t, "a new file in a file", write("home/note/x", ""), unix.ENOTDIR)
		fails(t, "up from a file", write("home/note/../x", ""), unix.ENOTDIR)
	}
	s.after = func(b *sandbox) { b.lacks("home/x") }
	s.run(t)
}

func TestAnOpenWithNoDescriptorLeftChangesNothing(t *testing.T) {
	s := home()
	s.inside = func(t *testing.T) {
		must(unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 64, Max: 64}))
		last := get(unix.Dup(0))
		for fd := last; fd >= 0; fd, _ = unix.Dup(0) {
			last = fd
		}
		open := func(name string, flags int) error { return errorOf(unix.Open(name, unix.O_WRONLY|flags, 0o600)) }
		fails(t, "emptying", open("home/note", unix.O_TRUNC), unix.EMFILE)
		fails(t, "creating", open("home/lock", unix.O_CREAT|unix.O_EXCL), unix.EMFILE)
		must(unix.Close(last - 10))
		must(open("home/lock", unix.O_CREAT|unix.O_EXCL))
	}
	s.after = func(b *sandbox) { b.holds("home/note", "home/note") }
	s.run(t)
}

// A shell has one thread, and so is held on one processor for each of these opens.
func TestACallerGetsItsProcessorsBack(t *testing.T) {
	s := home()
	s.inside = func(t *testing.T) {
		const show = "grep Cpus_allowed_list /proc/$$/status"
		output := get(exec.Command("sh", "-c", show+"; for i in 1 2 3 4 5; do : > home/new$i; done; "+show).Output())
		before, after, _ := strings.Cut(strings.TrimSpace(string(output)), "\n")
		equal(t, "processors", after, before)
	}
	s.after = func(b *sandbox) { b.holds("home/new5", "") }
	s.run(t)
}

func TestProcessorsSetDuringAnOpenAreKept(t *testing.T) {
	s := home()
	s.inside = func(t *testing.T) {
		var all, one unix.CPUSet
		must(unix.SchedGetaffinity(0, &all))
		for cpu := 0; one.Count() == 0; cpu++ {
			if all.IsSet(cpu) {
				one.Set(cpu)
			}
		}
		var lost int
		for range 50 {
			var stop atomic.Bool
			thread, after := make(chan int), make(chan unix.CPUSet)
			go func() {
				runtime.LockOSThread() // never unlocked, so the thread ends here
				thread <- unix.Gettid()
				for !stop.Load() {
					must(write("home/new", ""))
				}
				var set unix.CPUSet
				must(unix.SchedGetaffinity(0, &set))
				after <- set
			}()
			tid := <-thread
			time.Sleep(time.Millisecond)
			must(unix.SchedSetaffinity(tid, &one))
			if stop.Store(true); <-after != one {
				lost++
			}
		}
		equal(t, "settings undone", lost, 0)
	}
	s.run(t)
}

package supervisor

import (
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// stallCheck is how long a slow call can hold up the others, at most twice over.
const stallCheck = 5 * time.Millisecond

// maxWorkers keeps a command with many blocked calls from driving us into Go's limit
// on threads. A supervisor that crashed could not end the sandbox's processes.
const maxWorkers = 4096

// workers keeps one worker waiting for calls. The kernel wakes every waiter for
// each call, so a second would double the cost. Another starts only when the
// first is about to block, or turns out to be slow, as on a network file system.
type workers struct {
	alive, waiting atomic.Int32
	received       atomic.Uint64
	watched        atomic.Bool
	// yield is set at each stall check. A goroutine that never yields is preempted,
	// which sends Go's monitor thread back to polling every few microseconds.
	yield atomic.Bool
	// ending leaves all further calls unanswered.
	ending atomic.Bool
}

// ensureWorker reports false if there are too many already.
func (s *supervisor) ensureWorker() bool {
	if s.alive.Load() >= maxWorkers {
		return false
	}
	if s.waiting.CompareAndSwap(0, 1) {
		s.alive.Add(1)
		go s.work()
	}
	return true
}

func (s *supervisor) work() {
	defer s.alive.Add(-1)
	c := &call{supervisor: s}
	defer c.roam()
	for previous := c.thread; c.receive() && !s.ending.Load(); previous = c.thread {
		s.waiting.Add(-1)
		s.received.Add(1)
		s.watchForStalls()
		result := c.dispatch()
		if previous != c.thread { // only a run of calls from one thread is worth staying for
			c.roam()
		}
		needed := s.waiting.CompareAndSwap(0, 1)
		c.answer(result)
		if !needed {
			return
		}
		if s.yield.Swap(false) {
			c.roam()
			runtime.Gosched()
		}
	}
}

// watchForStalls runs a timer for as long as calls keep coming.
func (s *supervisor) watchForStalls() {
	if s.watched.Swap(true) {
		return
	}
	go func() {
		for {
			before := s.received.Load()
			time.Sleep(stallCheck)
			s.yield.Store(true)
			if s.received.Load() == before {
				s.watched.Store(false)
				s.ensureWorker()
				return
			}
		}
	}()
}

// receive waits for the next call, and reports false once no process can make one.
func (c *call) receive() bool {
	for {
		c.notification, c.value, c.status, c.times = notification{}, 0, "", inNanoseconds
		if _, err := ioctl(c.Listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&c.notification)); err == nil {
			return true
		}
		if events(c.Listener, 0)&(unix.POLLHUP|unix.POLLNVAL) != 0 {
			return false
		}
	}
}

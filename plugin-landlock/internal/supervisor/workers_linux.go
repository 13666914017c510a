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

// mostWaiting bounds the workers that stay for a busy sandbox.
func mostWaiting() int { return min(2*runtime.NumCPU(), 8) }

// workers keeps few workers waiting for calls, and mostly one: the kernel wakes every
// waiter for each call. Another starts when calls queue up, when the last is about to
// block, or when it turns out to be slow, as on a network file system. One leaves at
// each stall check.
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
		alternating := previous != c.thread
		last := s.waiting.Add(-1) == 0
		if last && alternating && int(s.alive.Load()) < mostWaiting() && events(c.Listener, unix.POLLIN)&unix.POLLIN != 0 {
			s.ensureWorker()
		}
		s.received.Add(1)
		s.watchForStalls()
		result := c.dispatch()
		yield := s.yield.Swap(false)
		if alternating || yield { // only a run of calls from one thread is worth staying for
			c.roam()
		}
		stays := s.rejoin(yield)
		c.answer(result)
		if !stays {
			return
		}
		if yield {
			runtime.Gosched()
		}
	}
}

// rejoin counts a worker as waiting again, unless enough others are.
func (s *supervisor) rejoin(thinning bool) bool {
	for {
		others := s.waiting.Load()
		if thinning && others > 0 || int(others) >= mostWaiting() {
			return false
		}
		if s.waiting.CompareAndSwap(others, others+1) {
			return true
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

package supervisor

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/cordon/cordon/plugin-landlock/internal/ruleset"
	"golang.org/x/sys/unix"
)

// A kernel rule follows its directory. Once one has left its place, the host may have put
// it in a closed one, where a call that we pass on could be turned to it. From then on we
// are wary: we pass on no call that opens or names a file.

// lookInterval, for each directory with a rule, keeps looking to a fiftieth of a busy supervisor's time.
const lookInterval = 100 * time.Microsecond

type strays struct {
	found   atomic.Bool
	looking sync.Mutex
	began   time.Time
	// due is the time of the next look, since began.
	due atomic.Int64
	// removed holds the ids of the directories that the sandbox has removed.
	removed sync.Map
}

func (s *supervisor) scheduleLook() {
	s.strays.due.Store(int64(time.Since(s.strays.began) + lookInterval*time.Duration(max(len(s.Tree.Movable), 10))))
}

func (s *supervisor) hasStrays() bool {
	t := &s.strays
	if !t.found.Load() && int64(time.Since(t.began)) >= t.due.Load() && t.looking.TryLock() {
		defer t.looking.Unlock()
		for _, dir := range s.Tree.Movable {
			if _, removed := t.removed.Load(dir.ID); !removed && !isAt(dir.Path, dir.ID) {
				t.found.Store(true)
				break
			}
		}
		s.scheduleLook()
	}
	return t.found.Load()
}

func isAt(path string, id ruleset.FileID) bool {
	fd, err := openExact(path, unix.O_PATH, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && ruleset.IDOf(&stat) == id
}

// removeDirectory notes a directory with a rule that is gone for good, and so no stray.
func (s *supervisor) removeDirectory(parent int, name string, flags int) error {
	var stat unix.Stat_t
	if fd, err := unix.Openat(parent, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil {
		defer unix.Close(fd)
		if unix.Fstat(fd, &stat) == nil && s.Tree.Ruled[ruleset.IDOf(&stat)] != 0 {
			id := ruleset.IDOf(&stat)
			s.strays.removed.Store(id, true) // beforehand, or a look might fall in between
			defer func() {
				if unix.Fstat(fd, &stat) != nil || stat.Nlink != 0 {
					s.strays.removed.Delete(id)
				}
			}()
		}
	}
	return unix.Unlinkat(parent, name, flags)
}

// onPath runs the handler of a call that the ruleset decides by path.
func (c *call) onPath(handle func() error) error {
	c.wary = c.hasStrays()
	err := handle()
	if err == pass && c.wary {
		return unix.EACCES
	}
	return err
}

// leave passes on a call that the kernel should answer with outcome, or else gives that itself.
func (c *call) leave(outcome error) error {
	if c.wary {
		return outcome
	}
	return pass
}

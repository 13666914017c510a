package supervisor

import (
	"slices"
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
	// moved holds, by id, the paths to which the sandbox has moved directories: "" if it removed one.
	moved sync.Map
}

func (s *supervisor) scheduleLook() {
	s.strays.due.Store(int64(time.Since(s.strays.began) + lookInterval*time.Duration(max(len(s.Tree.Movable), 10))))
}

func (s *supervisor) hasStrays() bool {
	t := &s.strays
	overdue := time.Since(t.began) - time.Duration(t.due.Load())
	if t.found.Load() || overdue < 0 {
		return t.found.Load()
	}
	if !t.looking.TryLock() {
		return overdue > stallCheck // that look may be stuck, or have only just begun
	}
	defer t.looking.Unlock()
	t.found.Store(t.found.Load() || slices.ContainsFunc(s.Tree.Movable, func(dir ruleset.Directory) bool {
		if path, moved := t.moved.Load(dir.ID); moved {
			dir.Path = path.(string)
		}
		return dir.Path != "" && !isAt(dir.Path, dir.ID)
	}))
	s.scheduleLook()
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

// noteArrival notes a directory with a rule at path, where the sandbox may put anything.
func (s *supervisor) noteArrival(path string) {
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) == nil && s.Tree.Ruled[ruleset.IDOf(&stat)] != 0 {
		s.strays.moved.Store(ruleset.IDOf(&stat), path)
	}
}

// removeDirectory notes a directory with a rule that is gone for good, and so no stray.
func (s *supervisor) removeDirectory(parent int, name string, flags int) error {
	var stat unix.Stat_t
	if fd, err := unix.Openat(parent, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil {
		defer unix.Close(fd)
		if unix.Fstat(fd, &stat) == nil && s.Tree.Ruled[ruleset.IDOf(&stat)] != 0 {
			id := ruleset.IDOf(&stat)
			before, known := s.strays.moved.Swap(id, "") // beforehand, or a look might fall in between
			defer func() {
				if unix.Fstat(fd, &stat) == nil && stat.Nlink == 0 {
					return
				}
				if s.strays.moved.Delete(id); known && before != "" {
					s.strays.moved.Store(id, before)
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

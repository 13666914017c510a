package supervisor

import (
	"strings"
	"sync"

	"github.com/cordon/cordon/plugin-landlock/internal/plan"
	"github.com/cordon/cordon/sdk/refusal"
	"golang.org/x/sys/unix"
)

// sharedMemory stands in for /dev/shm, as far as shm_open and sem_open use it.
// Its files are memfds, so nothing shows on the host and nothing is left behind.
type sharedMemory struct {
	mutex sync.Mutex
	files map[string]int
}

// maxShmFiles keeps the sandbox from using up our descriptors.
const maxShmFiles = 1 << 14

func (s *supervisor) isShm(path string) bool {
	name, ok := strings.CutPrefix(path, plan.Shm+"/")
	return ok && s.Plan.Has(plan.OwnShm) && !strings.Contains(name, "/") && !s.Plan.Paths.Pinned(path)
}

func (c *call) openShm(p place, flags int) error {
	m := &c.shm
	m.mutex.Lock()
	defer m.mutex.Unlock()
	file, exists := m.files[p.path]
	switch {
	case exists && flags&exclusive == exclusive:
		return unix.EEXIST
	case exists:
		return c.openAgain(file, flags)
	case flags&unix.O_CREAT == 0:
		return unix.ENOENT
	case flags&(unix.O_NOFOLLOW|unix.O_EXCL) == 0:
		// An ordinary file would seem to vanish: stat and plain reads are not trapped.
		return c.refuse(refusal.Write, p.path)
	}
	file, err := unix.MemfdCreate("shm", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	if err := m.put(p.path, file); err != nil {
		return err
	}
	// The creator gets the access that it asked for, whatever the mode.
	fd, err := openHeld(file, flags)
	if err != nil {
		return err
	}
	_ = unix.Fchmod(file, uint32(c.args[3])&allModes&^c.umask())
	return c.handOver(fd, flags)
}

func (m *sharedMemory) put(path string, file int) error {
	if len(m.files) >= maxShmFiles {
		unix.Close(file)
		return unix.ENOSPC
	}
	if m.files == nil {
		m.files = map[string]int{}
	}
	m.files[path] = file
	return nil
}

func (m *sharedMemory) link(from, to string) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	file, ok := m.files[from]
	if !ok {
		return unix.ENOENT
	}
	if _, taken := m.files[to]; taken {
		return unix.EEXIST
	}
	file, err := duplicate(file)
	if err != nil {
		return err
	}
	return m.put(to, file)
}

func (m *sharedMemory) remove(path string) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	file, ok := m.files[path]
	if !ok {
		return unix.ENOENT
	}
	delete(m.files, path)
	return unix.Close(file)
}

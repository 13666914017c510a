package supervisor

import (
	"sync"

	"golang.org/x/sys/unix"
)

// procEntries holds recently used entries of /proc/PID open, since looking one up costs
// more than reading it. Each still tells the truth of the moment, and fails once its
// thread is gone.
type procEntries struct {
	slots [32]struct {
		mutex sync.Mutex
		of    descriptor
		fd    int
	}
}

// These stand in a descriptor's place for other entries.
const statusEntry, tasksEntry = -1, -2

// link reads where a descriptor, or the working directory, leads.
func (e *procEntries) link(d descriptor, buffer []byte) (string, error) {
	if d.fd < 0 && d.fd != unix.AT_FDCWD {
		return "", unix.ENOENT
	}
	return e.read(d,
		func() (int, error) { return unix.Open(d.link(), unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0) },
		func(fd int) (string, error) { return readlinkAt(fd, "", buffer) })
}

// status is empty for a thread that is gone.
func (e *procEntries) status(tid int) string {
	text, _ := e.read(descriptor{tid, statusEntry},
		func() (int, error) { return unix.Open(procFile(tid, "status"), unix.O_RDONLY|unix.O_CLOEXEC, 0) }, readStart)
	return text
}

// hasOneThread counts the links of the directory of threads, which is far quicker than status.
func (e *procEntries) hasOneThread(tid int) bool {
	const ownLinks = 2
	var stat unix.Stat_t
	_, err := e.read(descriptor{tid, tasksEntry},
		func() (int, error) { return unix.Open(procFile(tid, "task"), unix.O_PATH|unix.O_CLOEXEC, 0) },
		func(fd int) (string, error) {
			if unix.Fstat(fd, &stat) != nil || stat.Nlink <= ownLinks {
				return "", unix.ESRCH
			}
			return "", nil
		})
	return err == nil && stat.Nlink == ownLinks+1
}

func (e *procEntries) read(key descriptor, open func() (int, error), read func(fd int) (string, error)) (string, error) {
	slot := &e.slots[uint(9*key.pid+key.fd)%uint(len(e.slots))]
	slot.mutex.Lock()
	defer slot.mutex.Unlock()
	if slot.of == key {
		if text, err := read(slot.fd); err == nil {
			return text, nil
		}
	}
	fd, err := open()
	if err != nil {
		return "", err
	}
	if slot.of.pid != 0 {
		unix.Close(slot.fd)
	}
	slot.of, slot.fd = key, fd
	return read(fd)
}

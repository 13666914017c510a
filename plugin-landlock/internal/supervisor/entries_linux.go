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
func (e *procEntries) link(d descriptor, buffer []byte) (target string, err error) {
	if d.fd < 0 && d.fd != unix.AT_FDCWD {
		return "", unix.ENOENT
	}
	err = e.use(d, func(fd int) (err error) {
		target, err = readlinkAt(fd, "", buffer)
		return err
	})
	return target, err
}

// status is empty for a thread that is gone.
func (e *procEntries) status(tid int) (text string) {
	_ = e.use(descriptor{tid, statusEntry}, func(fd int) (err error) {
		text, err = readStart(fd)
		return err
	})
	return text
}

// hasOneThread counts the links of the directory of threads, which is far quicker than status.
func (e *procEntries) hasOneThread(tid int) bool {
	const ownLinks = 2
	var stat unix.Stat_t
	err := e.use(descriptor{tid, tasksEntry}, func(fd int) error {
		if unix.Fstat(fd, &stat) != nil || stat.Nlink <= ownLinks {
			return unix.ESRCH
		}
		return nil
	})
	return err == nil && stat.Nlink == ownLinks+1
}

// use calls read with the held entry, and if that fails, with one that is opened anew.
func (e *procEntries) use(entry descriptor, read func(fd int) error) error {
	slot := &e.slots[uint(9*entry.pid+entry.fd)%uint(len(e.slots))]
	slot.mutex.Lock()
	defer slot.mutex.Unlock()
	if slot.of == entry && read(slot.fd) == nil {
		return nil
	}
	fd, err := openEntry(entry)
	if err != nil {
		return err
	}
	if slot.of.pid != 0 {
		unix.Close(slot.fd)
	}
	slot.of, slot.fd = entry, fd
	return read(fd)
}

func openEntry(entry descriptor) (int, error) {
	switch entry.fd {
	case statusEntry:
		return unix.Open(procFile(entry.pid, "status"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	case tasksEntry:
		return unix.Open(procFile(entry.pid, "task"), unix.O_PATH|unix.O_CLOEXEC, 0)
	}
	return unix.Open(entry.link(), unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

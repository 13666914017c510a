package supervisor

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// keptSockets are the sockets that we made for the sandbox, for want of a way to
// copy its descriptors. A copy would hide a close from the peer, so each is kept
// only until it listens or is connected, or its maker has closed it.
type keptSockets struct {
	mutex    sync.Mutex
	byInode  map[uint64]*keptSocket
	sweeping bool
}

type keptSocket struct {
	fd         int
	there      descriptor
	connecting bool
	// missed counts the sweeps since the socket left there. It may have been
	// duplicated or inherited, so it gets a while to be used.
	missed int
}

const (
	sweepInterval = 100 * time.Millisecond
	graceSweeps   = 20
	// manySockets is the number at which the grace ends, to spare our descriptors.
	manySockets = 512
)

func (c *call) newSocket() error {
	fd, err := unix.Socket(c.arg(0), c.arg(1)|unix.SOCK_CLOEXEC, c.arg(2))
	if err != nil {
		return err
	}
	var stat unix.Stat_t
	kept := &keptSocket{fd: fd, there: descriptor{pid: c.process()}}
	k := &c.kept
	k.mutex.Lock()
	defer k.mutex.Unlock()
	if err = unix.Fstat(fd, &stat); err == nil {
		kept.there.fd, err = c.installAndAnswer(fd, c.arg(1)&unix.SOCK_CLOEXEC != 0)
	}
	if err != nil {
		unix.Close(fd)
		return err
	}
	if k.byInode == nil {
		k.byInode = map[uint64]*keptSocket{}
	}
	if k.byInode[stat.Ino] = kept; !k.sweeping {
		k.sweeping = true
		time.AfterFunc(sweepInterval, k.sweep)
	}
	return answered
}

// keptSocketAt copies the socket at the caller's fd. For one that we no longer
// keep, it gives the answer that a listening or connected socket would.
func (c *call) keptSocketAt(fd int) (int, error) {
	var stat unix.Stat_t
	if fd < 0 || unix.Stat(descriptor{c.tid(), fd}.link(), &stat) != nil {
		return -1, unix.EBADF
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return -1, unix.ENOTSOCK
	}
	c.kept.mutex.Lock()
	defer c.kept.mutex.Unlock()
	switch kept := c.kept.byInode[stat.Ino]; {
	case kept != nil:
		return duplicate(kept.fd)
	case c.number == unix.SYS_CONNECT:
		return -1, unix.EISCONN
	case c.number == unix.SYS_LISTEN:
		return -1, needless
	}
	return -1, unix.EINVAL
}

// settle notes the outcome of a listen or connect.
func (k *keptSockets) settle(s socket, outcome error) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	kept := k.byInode[s.inode]
	if kept == nil || s.kind != unix.SOCK_STREAM && s.kind != unix.SOCK_SEQPACKET { // others may connect again
		return
	}
	if kept.connecting = true; outcome == nil || kept.connected() {
		k.drop(s.inode)
	}
}

func (s *keptSocket) connected() bool {
	_, err := unix.Getpeername(s.fd)
	return err == nil
}

func (k *keptSockets) drop(inode uint64) {
	unix.Close(k.byInode[inode].fd)
	delete(k.byInode, inode)
}

func (k *keptSockets) sweep() {
	start := time.Now()
	k.dropClosed(graceSweeps)
	k.mutex.Lock()
	defer k.mutex.Unlock()
	if k.sweeping = len(k.byInode) > 0; k.sweeping {
		time.AfterFunc(max(sweepInterval, 20*time.Since(start)), k.sweep) // however many there are, most time goes to calls
	}
}

// dropClosed reports whether it found any socket to drop.
func (k *keptSockets) dropClosed(grace int) bool {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	before := len(k.byInode)
	if before > manySockets {
		grace = 0
	}
	for inode, kept := range k.byInode {
		var stat unix.Stat_t
		if unix.Stat(kept.there.link(), &stat) != nil || stat.Ino != inode {
			kept.missed++
		}
		if kept.missed > grace || kept.connecting && kept.connected() {
			k.drop(inode)
		}
	}
	return len(k.byInode) < before
}

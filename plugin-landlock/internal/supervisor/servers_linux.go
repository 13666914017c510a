package supervisor

import (
	"strconv"
	"strings"
	"sync"

	"github.com/cordon/cordon/plugin-landlock/internal/ruleset"
	"golang.org/x/sys/unix"
)

// serverName is an address that one of the sandbox's sockets holds. One field is set.
type serverName struct {
	tcp  endpoint
	file ruleset.FileID
	// abstract starts with the socket's type, since each type has its own names.
	abstract string
}

// servers knows which addresses are the sandbox's own. An address is free for the
// host again once its socket closes, and a copy of ours would prevent that. So
// each socket is put in an epoll set, which forgets it at its last close.
type servers struct {
	mutex   sync.Mutex
	byName  map[serverName]server
	byInode map[uint64]serverName
	sweepAt int
}

type server struct {
	epoll int
	inode uint64
}

func (v *servers) add(name serverName, s socket) error {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return err
	}
	if err := unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, s.fd, &unix.EpollEvent{}); err != nil {
		unix.Close(epoll)
		return err
	}
	v.mutex.Lock()
	defer v.mutex.Unlock()
	if v.byName == nil {
		v.byName, v.byInode = map[serverName]server{}, map[uint64]serverName{}
	}
	if len(v.byName) >= v.sweepAt {
		for name := range v.byName {
			v.check(name)
		}
		v.sweepAt = 2*len(v.byName) + 16
	}
	v.drop(name)
	v.drop(v.byInode[s.inode])
	v.byName[name], v.byInode[s.inode] = server{epoll, s.inode}, name
	return nil
}

func (v *servers) owns(name serverName) bool {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	return v.check(name)
}

// check drops name unless its socket still holds it. A TCP socket that has
// stopped listening hangs up, which makes the set ready.
func (v *servers) check(name serverName) bool {
	s, ok := v.byName[name]
	if !ok {
		return false
	}
	open := strings.Contains(readSmall("/proc/self/fdinfo/"+strconv.Itoa(s.epoll)), "\ntfd:")
	if !open || name.tcp.port != 0 && events(s.epoll, unix.POLLIN) != 0 {
		v.drop(name)
		return false
	}
	return true
}

// forget is for a socket that turns from server to client.
func (v *servers) forget(s socket) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	v.drop(v.byInode[s.inode])
}

func (v *servers) drop(name serverName) {
	if s, ok := v.byName[name]; ok {
		unix.Close(s.epoll)
		delete(v.byName, name)
		delete(v.byInode, s.inode)
	}
}

package supervisor

import (
	"os"
	"slices"
	"sync"

	"github.com/cordon/cordon/plugin-landlock/internal/plan"
	"github.com/cordon/cordon/sdk/policy"
	"github.com/cordon/cordon/sdk/refusal"
	"golang.org/x/sys/unix"
)

// watch adds an inotify watch, which Landlock does not check.
func (c *call) watch() error {
	mask := uint32(c.args[2])
	lookup := 0
	if mask&unix.IN_DONT_FOLLOW != 0 {
		lookup = unix.AT_SYMLINK_NOFOLLOW
	}
	o, err := c.objectAt(unix.AT_FDCWD, c.args[1], lookup)
	if err != nil {
		return err
	}
	defer o.close()
	if o.access == policy.Closed {
		return c.refuse(refusal.Read, o.path)
	}
	var notifier int
	if c.Plan.Has(plan.KeepDescriptors) {
		notifier, err = c.notifiers.copyFor(c.process(), c.field("PPid"), c.arg(0))
	} else {
		notifier, err = copyOf(c.tid(), c.arg(0))
	}
	if err != nil {
		return err
	}
	defer unix.Close(notifier)
	c.value, err = unix.InotifyAddWatch(notifier, viaProc(o.fd), mask&^unix.IN_DONT_FOLLOW)
	return err
}

// keptNotifiers are the inotify instances that we made for the sandbox. All share
// one inode, so they are known by where they were put; a mistake could only add
// a permitted watch to another of the sandbox's own.
type keptNotifiers struct {
	mutex sync.Mutex
	all   []keptNotifier
}

type keptNotifier struct {
	fd    int
	there descriptor
}

func (c *call) newNotifier() error {
	k := &c.notifiers
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.drop(func(n keptNotifier) bool { // an account may have only so many
		link, _ := os.Readlink(n.there.link())
		return link != "anon_inode:inotify"
	})
	fd, err := unix.InotifyInit1(c.arg(0) | unix.IN_CLOEXEC)
	if err != nil {
		return err
	}
	there := descriptor{pid: c.process()}
	if there.fd, err = c.installAndAnswer(fd, c.arg(0)&unix.IN_CLOEXEC != 0); err != nil {
		unix.Close(fd)
		return err
	}
	k.drop(func(n keptNotifier) bool { return n.there == there })
	k.all = append(k.all, keptNotifier{fd, there})
	return answered
}

func (k *keptNotifiers) drop(gone func(keptNotifier) bool) {
	k.all = slices.DeleteFunc(k.all, func(n keptNotifier) bool {
		if !gone(n) {
			return false
		}
		unix.Close(n.fd)
		return true
	})
}

// copyFor finds the instance at fd in process pid, which may have inherited it
// from its parent or duplicated it.
func (k *keptNotifiers) copyFor(pid, parent, fd int) (int, error) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	for _, matches := range []func(descriptor) bool{
		func(d descriptor) bool { return d == descriptor{pid, fd} },
		func(d descriptor) bool { return d == descriptor{parent, fd} },
		func(d descriptor) bool { return d.pid == pid },
	} {
		for _, n := range slices.Backward(k.all) {
			if matches(n.there) {
				return duplicate(n.fd)
			}
		}
	}
	return -1, unix.EBADF
}

func duplicate(fd int) (int, error) { return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) }

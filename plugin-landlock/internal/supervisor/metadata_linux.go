package supervisor

import (
	"unsafe"

	"github.com/cordon/cordon/sdk/policy"
	"github.com/cordon/cordon/sdk/refusal"
	"golang.org/x/sys/unix"
)

// Landlock checks none of the calls in this file, so none is ever passed on.

// SetExtendedFlags is the ioctl FS_IOC_FSSETXATTR.
const SetExtendedFlags = 0x401c5820

// timeFormat is how a call lays out its two times.
type timeFormat uint8

const (
	inNanoseconds timeFormat = iota
	inMicroseconds
	inSeconds
)

// change applies do to o, if o may be changed, and closes it.
func (c *call) change(o *object, err error, do func(path string) error) error {
	if err != nil {
		return err
	}
	defer o.close()
	// A grant of /dev/null is for its contents. The node belongs to the host.
	device := o.kind() == unix.S_IFCHR || o.kind() == unix.S_IFBLK
	if device && !c.terminals.owns(o) || !device && o.access < policy.Write && !o.nameless() {
		if o.access == policy.Write {
			return unix.EPERM
		}
		return c.refuse(refusal.Write, o.path)
	}
	return do(viaProc(o.fd))
}

func (c *call) truncate() error {
	o, err := c.objectAt(unix.AT_FDCWD, c.args[0], 0)
	if err == nil && o.access < policy.Write { // even a deleted file has readers
		defer o.close()
		return c.refuse(refusal.Write, o.path)
	}
	return c.change(o, err, func(path string) error { return unix.Truncate(path, int64(c.args[1])) })
}

func (c *call) chmod() error {
	var o *object
	var err error
	mode := c.args[2]
	switch c.number {
	case unix.SYS_FCHMOD:
		o, err = c.objectOpenAs(c.arg(0))
		mode = c.args[1]
	case unix.SYS_FCHMODAT:
		o, err = c.objectAt(c.arg(0), c.args[1], 0)
	default:
		o, err = c.objectAt(c.arg(0), c.args[1], c.arg(3))
	}
	return c.change(o, err, func(path string) error {
		if o.kind() == unix.S_IFLNK {
			return unix.EOPNOTSUPP
		}
		return unix.Chmod(path, uint32(mode)&allModes)
	})
}

func (c *call) chown() error {
	if c.number == unix.SYS_FCHOWN {
		o, err := c.objectOpenAs(c.arg(0))
		return c.change(o, err, func(path string) error { return unix.Chown(path, c.arg(1), c.arg(2)) })
	}
	o, err := c.objectAt(c.arg(0), c.args[1], c.arg(4))
	return c.change(o, err, func(path string) error { return unix.Chown(path, c.arg(2), c.arg(3)) })
}

func (c *call) setTimes() error {
	times, err := c.readTimes(c.args[2])
	if err != nil {
		return err
	}
	var o *object
	if c.args[1] == 0 {
		o, err = c.objectOpenAs(c.arg(0))
	} else {
		o, err = c.objectAt(c.arg(0), c.args[1], c.arg(3))
	}
	if err == nil && times == nil && o.kind() == unix.S_IFCHR && o.access == policy.Write {
		o.close()
		return nil // touch /dev/null
	}
	return c.change(o, err, func(path string) error { return unix.UtimesNanoAt(unix.AT_FDCWD, path, times, 0) })
}

func (c *call) readTimes(address uint64) ([]unix.Timespec, error) {
	if address == 0 {
		return nil, nil
	}
	if c.times == inSeconds {
		var seconds [2]int64
		err := c.read(address, bytesOf(&seconds))
		return []unix.Timespec{{Sec: seconds[0]}, {Sec: seconds[1]}}, err
	}
	var times [2]unix.Timespec
	if err := c.read(address, bytesOf(&times)); err != nil || c.times == inNanoseconds {
		return times[:], err
	}
	for i := range times {
		if times[i].Nsec < 0 || times[i].Nsec >= 1e6 {
			return nil, unix.EINVAL
		}
		times[i].Nsec *= 1000
	}
	return times[:], nil
}

func (c *call) changeAttribute() error {
	name, err := c.text(c.args[1])
	if err != nil {
		return err
	}
	var o *object
	switch c.number {
	case unix.SYS_FSETXATTR, unix.SYS_FREMOVEXATTR:
		o, err = c.objectOpenAs(c.arg(0))
	case unix.SYS_LSETXATTR, unix.SYS_LREMOVEXATTR:
		o, err = c.objectAt(unix.AT_FDCWD, c.args[0], unix.AT_SYMLINK_NOFOLLOW)
	default:
		o, err = c.objectAt(unix.AT_FDCWD, c.args[0], 0)
	}
	return c.change(o, err, func(path string) error {
		if c.number == unix.SYS_REMOVEXATTR || c.number == unix.SYS_LREMOVEXATTR || c.number == unix.SYS_FREMOVEXATTR {
			return unix.Removexattr(path, name)
		}
		const maxValue = 1 << 16
		if c.args[3] > maxValue {
			return unix.E2BIG
		}
		value := make([]byte, c.args[3])
		if err := c.read(c.args[2], value); err != nil {
			return err
		}
		return unix.Setxattr(path, name, value, c.arg(4))
	})
}

// setFlags serves the two ioctls behind chattr.
func (c *call) setFlags() error {
	var argument [28]byte // struct fsxattr, or one int
	request, size := uint32(c.args[1]), len(argument)
	if request != SetExtendedFlags {
		size = 4
	}
	if err := c.read(c.args[2], argument[:size]); err != nil {
		return err
	}
	o, err := c.objectOpenAs(c.arg(0))
	return c.change(o, err, func(path string) error {
		if o.kind() != unix.S_IFREG && o.kind() != unix.S_IFDIR {
			return unix.ENOTTY
		}
		fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		_, err = ioctl(fd, uintptr(request), unsafe.Pointer(&argument))
		return err
	})
}

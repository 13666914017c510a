package supervisor

import "golang.org/x/sys/unix"

// modernise rewrites an old call as the one that replaced it. The answer is the
// same, and a call that is passed on runs as it was made.
func (c *call) modernise() {
	const cwd = 1<<64 + unix.AT_FDCWD
	a := c.args
	become := func(number int32, args ...uint64) {
		c.number, c.args = number, [6]uint64{}
		copy(c.args[:], args)
	}
	switch c.number {
	case unix.SYS_OPEN:
		become(unix.SYS_OPENAT, cwd, a[0], a[1], a[2])
	case unix.SYS_CREAT:
		become(unix.SYS_OPENAT, cwd, a[0], unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC, a[1])
	case unix.SYS_MKDIR:
		become(unix.SYS_MKDIRAT, cwd, a[0], a[1])
	case unix.SYS_MKNOD:
		become(unix.SYS_MKNODAT, cwd, a[0], a[1], a[2])
	case unix.SYS_SYMLINK:
		become(unix.SYS_SYMLINKAT, a[0], cwd, a[1])
	case unix.SYS_UNLINK:
		become(unix.SYS_UNLINKAT, cwd, a[0])
	case unix.SYS_RMDIR:
		become(unix.SYS_UNLINKAT, cwd, a[0], unix.AT_REMOVEDIR)
	case unix.SYS_LINK:
		become(unix.SYS_LINKAT, cwd, a[0], cwd, a[1])
	case unix.SYS_RENAME:
		become(unix.SYS_RENAMEAT, cwd, a[0], cwd, a[1])
	case unix.SYS_CHMOD:
		become(unix.SYS_FCHMODAT, cwd, a[0], a[1])
	case unix.SYS_CHOWN:
		become(unix.SYS_FCHOWNAT, cwd, a[0], a[1], a[2])
	case unix.SYS_LCHOWN:
		become(unix.SYS_FCHOWNAT, cwd, a[0], a[1], a[2], unix.AT_SYMLINK_NOFOLLOW)
	case unix.SYS_UTIME:
		become(unix.SYS_UTIMENSAT, cwd, a[0], a[1])
		c.times = inSeconds
	case unix.SYS_UTIMES:
		become(unix.SYS_UTIMENSAT, cwd, a[0], a[1])
		c.times = inMicroseconds
	case unix.SYS_FUTIMESAT:
		become(unix.SYS_UTIMENSAT, a[0], a[1], a[2])
		c.times = inMicroseconds
	case unix.SYS_INOTIFY_INIT:
		become(unix.SYS_INOTIFY_INIT1)
	}
}

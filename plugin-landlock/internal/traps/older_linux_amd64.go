package traps

import "golang.org/x/sys/unix"

// openFlags gives each call that opens, and the argument that holds its flags.
func openFlags() map[uint32]int { return map[uint32]int{unix.SYS_OPENAT: 2, unix.SYS_OPEN: 1} }

// older lists the calls that modern has replaced. Open is among openFlags.
func older(modern uint32) []uint32 {
	return map[uint32][]uint32{
		unix.SYS_OPENAT:        {unix.SYS_CREAT},
		unix.SYS_MKDIRAT:       {unix.SYS_MKDIR},
		unix.SYS_MKNODAT:       {unix.SYS_MKNOD},
		unix.SYS_SYMLINKAT:     {unix.SYS_SYMLINK},
		unix.SYS_UNLINKAT:      {unix.SYS_UNLINK, unix.SYS_RMDIR},
		unix.SYS_LINKAT:        {unix.SYS_LINK},
		unix.SYS_RENAMEAT:      {unix.SYS_RENAME},
		unix.SYS_FCHMODAT:      {unix.SYS_CHMOD},
		unix.SYS_FCHOWNAT:      {unix.SYS_CHOWN, unix.SYS_LCHOWN},
		unix.SYS_UTIMENSAT:     {unix.SYS_UTIME, unix.SYS_UTIMES, unix.SYS_FUTIMESAT},
		unix.SYS_INOTIFY_INIT1: {unix.SYS_INOTIFY_INIT},
	}[modern]
}

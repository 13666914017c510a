package pid1

import (
	"errors"
	"strconv"
	"strings"
	"syscall"
)

const (
	openPath     = 0x200000 // O_PATH
	readOnlyFlag = 1        // ST_RDONLY
	tmpfsMagic   = 0x01021994
)

// Mount is what must stand at Path once bubblewrap has done its work.
//
// Bubblewrap looks each path up again and follows links, so whoever can write a
// directory on the way could have it mount another part of the host.
type Mount struct {
	Path string
	// Identity is the device and inode. If empty, it is a closed directory.
	Identity string
	ReadOnly bool
}

// Inspect says what stands at the absolute path. It follows no link.
func Inspect(path string) (Mount, error) {
	mount, _, err := inspect(path)
	return mount, err
}

func inspect(path string) (mount Mount, closed bool, err error) {
	fd, err := open(path)
	if err != nil {
		return Mount{}, false, err
	}
	defer syscall.Close(fd)
	var file syscall.Stat_t
	var system syscall.Statfs_t
	if err := errors.Join(syscall.Fstat(fd, &file), syscall.Fstatfs(fd, &system)); err != nil {
		return Mount{}, false, err
	}
	if file.Mode&syscall.S_IFMT == syscall.S_IFLNK {
		return Mount{}, false, errors.New("it is now a symbolic link")
	}
	identity := strconv.FormatUint(file.Dev, 10) + ":" + strconv.FormatUint(file.Ino, 10)
	return Mount{path, identity, system.Flags&readOnlyFlag != 0}, system.Type == tmpfsMagic && file.Mode == syscall.S_IFDIR|0o111, nil
}

// open takes one step at a time, since kernels without Landlock may lack openat2 too.
func open(path string) (int, error) {
	const flags = openPath | syscall.O_NOFOLLOW | syscall.O_CLOEXEC
	fd, err := syscall.Open("/", flags, 0)
	for step := range strings.SplitSeq(path, "/") {
		if err == nil && step != "" {
			dir := fd
			fd, err = syscall.Openat(dir, step, flags, 0)
			syscall.Close(dir)
		}
	}
	return fd, err
}

// Encode writes mounts as the first process reads them.
func Encode(mounts []Mount) []byte {
	var encoded []byte
	for _, m := range mounts {
		encoded = append(encoded, m.record()+"\x00"...)
	}
	return encoded
}

func (m Mount) record() string {
	return m.Identity + " " + strconv.FormatBool(m.ReadOnly) + " " + m.Path
}

func verify(encoded string) error {
	for record := range strings.SplitSeq(strings.TrimSuffix(encoded, "\x00"), "\x00") {
		path := record[max(strings.IndexByte(record, '/'), 0):]
		found, closed, err := inspect(path)
		if closed {
			found.Identity = ""
		}
		if err != nil || found.record() != record {
			return errors.New(strconv.Quote(path) + " was moved or replaced while the sandbox was being set up, so nothing ran; start it again")
		}
	}
	return nil
}

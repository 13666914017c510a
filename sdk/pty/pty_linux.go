package pty

import (
	"os"
	"strconv"
	"syscall"
	"unsafe"
)

// open does without creack/pty, which hands the kernel the address of a variable on
// the stack: if that moves, it opens /dev/pts/0, which is someone else's.
func open() (master, slave *os.File, err error) {
	const flags = syscall.O_RDWR | syscall.O_NOCTTY | syscall.O_CLOEXEC
	fd, err := syscall.Open("/dev/ptmx", flags, 0)
	if err != nil {
		return nil, nil, err
	}
	master = os.NewFile(uintptr(fd), "ptmx")
	var number, unlocked uint32
	if err = ioctl(master, syscall.TIOCGPTN, unsafe.Pointer(&number)); err == nil {
		err = ioctl(master, syscall.TIOCSPTLCK, unsafe.Pointer(&unlocked))
	}
	path := "/dev/pts/" + strconv.Itoa(int(number))
	if err == nil {
		fd, err = syscall.Open(path, flags, 0)
	}
	if err != nil {
		master.Close()
		return nil, nil, err
	}
	return master, os.NewFile(uintptr(fd), path), nil
}

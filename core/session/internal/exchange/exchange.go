// Package exchange reads what a sandbox has left for the host. The sandbox chooses
// what is there, so only a plain file is opened, through no link.
package exchange

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// ErrNotPlain is anything but a regular file with one name, reached through no link.
var ErrNotPlain = errors.New("it is a link, lies behind one or is no regular file, and the host reads none of those from a sandbox")

// Open opens the file name beneath dir, which is absolute and free of links.
func Open(dir, name string) (*os.File, fs.FileInfo, error) {
	if !filepath.IsLocal(name) {
		return nil, nil, fmt.Errorf("%q is not inside the exchange directory\n  give a relative name, such as answer.md", name)
	}
	path := filepath.Join(dir, name)
	fd, err := openDirectly(path, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY|syscall.O_CLOEXEC)
	if err == syscall.ELOOP || err == syscall.ENOTDIR || err == syscall.ENXIO {
		err = ErrNotPlain
	}
	if err != nil {
		return nil, nil, &fs.PathError{Op: "read", Path: path, Err: err}
	}
	file := os.NewFile(uintptr(fd), path)
	info, err := file.Stat()
	if err == nil && (!info.Mode().IsRegular() || info.Sys().(*syscall.Stat_t).Nlink > 1) {
		err = &fs.PathError{Op: "read", Path: path, Err: ErrNotPlain}
	}
	if err != nil {
		file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

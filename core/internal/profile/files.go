package profile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// formatVersion is that of the records and of the registry.
const formatVersion = 1

// readVersioned reads one of Cordon's own JSON files. One that is absent leaves
// the value as it is.
func readVersioned[T any](path string, value *T, version *int) error {
	text, err := os.ReadFile(path)
	if absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	// A field of the wrong type does not keep the version from being read.
	switch err := json.Unmarshal(text, value); {
	case *version > formatVersion:
		return fmt.Errorf("%s has format version %d, and this cordon knows only %d\n  use the newer cordon that wrote it", path, *version, formatVersion)
	case err != nil || *version < 1:
		return fmt.Errorf("%s is damaged\n  remove that file; cordon writes it anew", path)
	}
	return nil
}

// writeJSON replaces a file at once. The caller holds a lock.
func writeJSON[T any](path string, value T) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	if err := writeSynced(os.OpenFile, path+".new", string(text)+"\n", os.O_TRUNC, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// writeSynced writes a file that a crash after its renaming does not leave empty.
func writeSynced(open func(string, int, fs.FileMode) (*os.File, error), path, content string, flag int, mode fs.FileMode) error {
	file, err := open(path, os.O_WRONLY|os.O_CREATE|flag, mode)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	return errors.Join(err, file.Sync(), file.Close())
}

func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !absent(err)
}

// Lock is a flock, which ends with its process at the latest.
type Lock struct{ fd int }

func openLock(path string, flag int) (*Lock, error) {
	fd, err := syscall.Open(path, flag|syscall.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return &Lock{fd}, nil
}

func (l *Lock) take(how int) error {
	for {
		if err := syscall.Flock(l.fd, how); err != syscall.EINTR {
			return os.NewSyscallError("flock", err)
		}
	}
}

// Release may be called on nil, and more than once.
func (l *Lock) Release() {
	if l != nil && l.fd >= 0 {
		_ = l.take(syscall.LOCK_UN) // closing is not enough while a forked child has yet to exec
		syscall.Close(l.fd)
		l.fd = -1
	}
}

// lockDir makes dir if need be, and waits until no one else has it locked.
func lockDir(dir string, create func() error) (*Lock, error) {
	for {
		lock, err := openLock(dir, syscall.O_RDONLY|syscall.O_DIRECTORY)
		if errors.Is(err, fs.ErrNotExist) {
			if err = create(); err == nil {
				continue
			}
		}
		if err != nil {
			return nil, err
		}
		var held, current syscall.Stat_t
		if err := errors.Join(lock.take(syscall.LOCK_EX), syscall.Fstat(lock.fd, &held)); err != nil {
			lock.Release()
			return nil, err
		}
		// Whoever had the lock may have removed the directory.
		if syscall.Stat(dir, &current) == nil && current.Ino == held.Ino && current.Dev == held.Dev {
			return lock, nil
		}
		lock.Release()
	}
}

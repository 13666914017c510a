// Package janitor removes a host's runtime directory after the host was killed.
package janitor

import (
	"io"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/cordon/cordon/sdk/role"
)

// Role waits for the end of standard input, then removes the directory in its argument.
const Role role.Role = "janitor"

// A host's directory has this prefix and this mode. The sticky bit tells it from
// anything else of such a name.
const (
	Prefix = "host-"
	Mode   = os.ModeDir | os.ModeSticky | 0o700
)

func init() {
	Role.Run(func(args []string) (err error) {
		_, _ = io.Copy(io.Discard, os.Stdin)
		// The sandbox's last processes may still be writing as they die.
		for range 20 {
			if err = Remove(args[0]); err == nil {
				break
			}
			time.Sleep(100 * time.Millisecond)
		}
		return err
	})
}

// Remove deletes a tree, also where a sandbox took away its permissions.
func Remove(dir string) error {
	if syscall.Rmdir(dir) == nil || os.RemoveAll(dir) == nil {
		return nil
	}
	_ = os.Chmod(dir, 0o700)
	if root, err := os.OpenRoot(dir); err == nil {
		unlock(root)
	}
	return os.RemoveAll(dir)
}

func unlock(root *os.Root) {
	defer root.Close()
	dir, err := root.Open(".")
	if err != nil {
		return
	}
	entries, _ := dir.ReadDir(-1)
	dir.Close()
	for _, entry := range entries {
		if entry.IsDir() && root.Chmod(entry.Name(), 0o700) == nil {
			if child, err := root.OpenRoot(entry.Name()); err == nil {
				unlock(child)
			}
		}
	}
}

// Lock marks dir as in use for as long as the file stays open.
func Lock(dir string) (*os.File, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		file.Close()
		return nil, os.NewSyscallError("flock", err)
	}
	return file, nil
}

// Sweep removes the directories under root that no host holds.
func Sweep(root string) {
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), Prefix) {
			continue
		}
		// A new one may be about to be locked.
		if info, err := entry.Info(); err != nil || info.Mode()&^os.ModeSetgid != Mode || time.Since(info.ModTime()) < time.Minute {
			continue
		}
		if lock, err := Lock(root + "/" + entry.Name()); err == nil {
			_ = Remove(root + "/" + entry.Name())
			lock.Close()
		}
	}
}

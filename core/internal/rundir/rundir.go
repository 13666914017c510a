// Package rundir manages the files that exist only while a host runs: plugin
// sockets and the sandboxes' temporary directories. They go when the host does,
// even if it is killed.
package rundir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cordon/cordon/core/internal/rundir/janitor"
	"github.com/cordon/cordon/internal/fds"
)

// Private makes dir if need be, and refuses one that others could enter or own.
func Private(dir string) error {
	info, err := os.Lstat(dir)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(dir, 0o700); err == nil {
			info, err = os.Lstat(dir)
		}
	}
	switch {
	case err != nil:
		return err
	case !info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid():
		return fmt.Errorf("%s is not a directory of this account", dir)
	case info.Mode().Perm() == 0o700:
		return nil
	}
	// An empty one was made for Cordon. Any other may be in use for something else.
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		if again, err := os.Lstat(dir); err != nil || again.Mode().Perm() != 0o700 { // unless another start has just seen to it
			return fmt.Errorf("%s has the mode %04o and is not empty, but must be Cordon's alone, with 0700", dir, info.Mode().Perm())
		}
	}
	return os.Chmod(dir, 0o700)
}

// Canary is a file that exists, that this account can open, and that no policy grants.
func Canary(root string) (string, error) {
	path := filepath.Join(root, "canary")
	fd, err := syscall.Open(path, syscall.O_RDWR|syscall.O_CREAT|syscall.O_NOFOLLOW|syscall.O_CLOEXEC, 0o600)
	if err != nil {
		return "", &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return path, syscall.Close(fd)
}

// Dir is one host's directory.
type Dir struct {
	Path string

	lock  *os.File
	sweep *time.Timer
	// hired waits for the janitor's start, which sets the fields below.
	hired    func() error
	lifeline *os.File
	janitor  *exec.Cmd
}

// maxRoot leaves room for a plugin's socket within the 103 bytes that macOS allows.
const maxRoot = 50

// Name picks the path of a host's directory under root.
func Name(root string) string {
	return filepath.Join(root, janitor.Prefix+strings.ToLower(rand.Text()[:8]))
}

// Open makes the directory that Name picked. Executable is a binary that has the janitor.
func Open(path, executable string) (*Dir, error) {
	root := filepath.Dir(path)
	if len(root) > maxRoot {
		return nil, fmt.Errorf("%s is longer than %d bytes, too long to hold sockets", root, maxRoot)
	}
	if err := Private(root); err != nil {
		return nil, err
	}
	d := &Dir{Path: path}
	if err := os.Mkdir(path, janitor.Mode); err != nil {
		return nil, err
	}
	var err error
	if d.lock, err = janitor.Lock(path); err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	// The plugins need only the directory, so they do not wait for this.
	d.hired = sync.OnceValue(func() error { return d.hire(executable) })
	go d.hired() //nolint:errcheck // Lifeline reports it
	// What a killed janitor left is found by hosts that live long enough not to mind.
	d.sweep = time.AfterFunc(2*time.Second, func() { janitor.Sweep(root) })
	return d, nil
}

// Lifeline holds the janitor back. Each launcher inherits it, so that nothing is
// removed before the host and all its sandboxes are gone.
func (d *Dir) Lifeline() (*os.File, error) {
	if err := d.hired(); err != nil {
		return nil, fmt.Errorf("cannot start the janitor: %w", fds.StartError(err))
	}
	return d.lifeline, nil
}

func (d *Dir) hire(executable string) error {
	watched, lifeline, err := os.Pipe()
	if err != nil {
		return err
	}
	defer watched.Close()
	d.lifeline = lifeline
	// The janitor is seldom needed, and a shell waits at a fraction of its cost.
	argv := janitor.Role.Argv(executable, d.Path)
	for _, argv := range [][]string{append([]string{"/bin/sh", "-c", `read -r line; exec "$0" "$@"`}, argv...), argv} {
		d.janitor = &exec.Cmd{
			Path: argv[0], Args: argv, Env: []string{}, Dir: "/", Stdin: watched,
			SysProcAttr: &syscall.SysProcAttr{Setsid: true},
		}
		if err = d.janitor.Start(); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return err
}

// Close removes the directory and dismisses the janitor.
func (d *Dir) Close() error {
	d.sweep.Stop()
	err := janitor.Remove(d.Path)
	if d.hired() == nil {
		_ = d.janitor.Process.Kill()
		_ = d.janitor.Wait()
	}
	d.lifeline.Close()
	d.lock.Close()
	return err
}

package profile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/cordon/cordon/core/internal/rundir/janitor"
)

// Profile is one user's home with its records.
type Profile struct {
	User, Path string
	records    string
}

// Record is what Cordon knows of a profile.
type Record struct {
	Version int `json:"version"`
	// Policies are the ones that were last named.
	Policies []string `json:"policies,omitempty"`
	// Managed lists all that Cordon may have put in the home, ordered by path.
	Managed []Entry `json:"managed,omitempty"`
	// Kits are the names of the kits that may exist.
	Kits []string `json:"kits,omitempty"`
}

func (r Record) equal(other Record) bool {
	return r.Version == other.Version && slices.Equal(r.Policies, other.Policies) &&
		slices.Equal(r.Managed, other.Managed) && slices.Equal(r.Kits, other.Kits)
}

// Record reads the record, which is zero for a profile that was never made.
func (p Profile) Record() (r Record, err error) {
	err = readVersioned(p.recordPath(), &r, &r.Version)
	return r, err
}

func (p Profile) recordPath() string { return filepath.Join(p.records, "record.json") }

// Check refuses a home that is not a plain directory.
func (p Profile) Check() error {
	_, err := p.statHome()
	if absent(err) {
		return nil
	}
	return err
}

func (p Profile) statHome() (fs.FileInfo, error) {
	info, err := os.Lstat(p.Path)
	if err == nil && !info.IsDir() {
		err = fmt.Errorf("the profile %s is a link or a file, and not a directory\n  move it away", p.Path)
	}
	return info, err
}

// makeHome leaves a home with mode 0700.
func (p Profile) makeHome() error {
	info, err := p.statHome()
	if absent(err) {
		if err = os.Mkdir(p.Path, 0o700); err == nil {
			info, err = p.statHome()
		}
	}
	if err == nil && info.Mode().Perm() != 0o700 {
		err = os.Chmod(p.Path, 0o700)
	}
	return err
}

// turn is the right to change a profile, which one caller has at a time.
type turn struct {
	mutex *Lock
	live  *Lock
	// alone is set if no sandbox of the user is live.
	alone bool
}

func (p Profile) takeTurn() (t turn, err error) {
	if t.mutex, err = lockDir(p.records, func() error { return os.MkdirAll(p.records, 0o700) }); err != nil {
		return t, err
	}
	if t.live, err = openLock(filepath.Join(p.records, "live"), syscall.O_RDWR|syscall.O_CREAT); err == nil {
		err = t.live.take(syscall.LOCK_EX | syscall.LOCK_NB)
	}
	if t.alone = err == nil; t.alone || errors.Is(err, syscall.EWOULDBLOCK) {
		return t, nil
	}
	t.end()
	return t, err
}

func (t *turn) end() {
	t.live.Release()
	t.mutex.Release()
}

// Live reports whether a sandbox uses the profile.
func (p Profile) Live() (bool, error) {
	if !exists(p.records) {
		return false, nil
	}
	t, err := p.takeTurn()
	if err != nil {
		return false, err
	}
	t.end()
	return !t.alone, nil
}

// Errors of Remove.
var (
	ErrNone = errors.New("there is no such profile")
	ErrLive = errors.New("a sandbox of this user is running")
)

// Remove deletes the home and then its records, so that a second try finishes
// what a first one left.
func (p Profile) Remove() error {
	if !exists(p.Path) && !exists(p.records) {
		return ErrNone
	}
	t, err := p.takeTurn()
	if err != nil {
		return err
	}
	defer t.end()
	if _, err := p.Record(); err != nil {
		return err
	}
	if !t.alone {
		return ErrLive
	}
	if err := p.Check(); err != nil {
		return err
	}
	if err := janitor.Remove(p.Path); err != nil {
		return err
	}
	return janitor.Remove(p.records)
}

package profile

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// recordsDir also marks a directory as a root. No id starts with a dot.
const recordsDir = ".cordon"

// Root is a directory of homes.
type Root struct {
	Path string
	// Reserved is set for one of the default places, which can be nothing else.
	Reserved bool
}

// InUse reports whether Cordon has set dir up as a root.
func InUse(dir string) bool { return exists(filepath.Join(dir, recordsDir)) }

// Usable reports whether dir, or else its parent, is a directory of this account.
func Usable(dir string) bool {
	info, err := os.Stat(dir)
	if absent(err) {
		info, err = os.Stat(filepath.Dir(dir))
	}
	return err == nil && info.IsDir() && ownedByUs(info)
}

func ownedByUs(info os.FileInfo) bool { return int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() }

// Check refuses a directory that serves another purpose, or another account.
func (r Root) Check() error {
	info, err := os.Stat(r.Path)
	switch {
	case os.IsNotExist(err):
		return nil
	case err != nil:
		return fmt.Errorf("cannot use the profile root: %w\n  name another in profile_root or CORDON_PROFILE_ROOT", err)
	case !info.IsDir() || !ownedByUs(info):
		return fmt.Errorf("the profile root %s is not a directory of this account\n  name another in profile_root or CORDON_PROFILE_ROOT", r.Path)
	case r.Reserved || InUse(r.Path):
		return nil
	}
	entries, err := os.ReadDir(r.Path)
	i := slices.IndexFunc(entries, func(e os.DirEntry) bool {
		return !slices.Contains([]string{".gitignore", ".gitkeep", ".DS_Store", "lost+found"}, e.Name())
	})
	if i < 0 || InUse(r.Path) { // another first start may have been quicker
		return err
	}
	return fmt.Errorf("the profile root %s already holds other files, such as %q\n"+
		"  name a new or empty directory in profile_root or CORDON_PROFILE_ROOT, such as %s\n"+
		"  only if each directory in it is a user's home, adopt them with: mkdir %s",
		r.Path, entries[i].Name(), filepath.Join(r.Path, "profiles"), filepath.Join(r.Path, recordsDir))
}

// Create sets the root up, and writes nothing if that has been done.
func (r Root) Create() error {
	ignore := filepath.Join(r.Path, ".gitignore")
	if info, err := os.Stat(ignore); err == nil && info.Size() > 0 && InUse(r.Path) {
		return nil
	}
	if err := r.Check(); err != nil {
		return err
	}
	lock, err := lockDir(r.Path, func() error { return os.MkdirAll(r.Path, 0o700) })
	if err != nil {
		return fmt.Errorf("cannot make the profile root: %w\n  name a place where this account can write in profile_root or CORDON_PROFILE_ROOT", err)
	}
	defer lock.Release()
	if err := os.Chmod(r.Path, 0o700); err != nil {
		return err
	}
	if old, _ := os.ReadFile(ignore); !slices.Contains(strings.Fields(string(old)), "*") {
		if err := writeSynced(os.OpenFile, ignore, "\n# Users' homes, kept by cordon.\n*\n", os.O_APPEND|syscall.O_NOFOLLOW, 0o600); err != nil {
			return err
		}
	}
	return os.MkdirAll(filepath.Join(r.Path, recordsDir), 0o700)
}

// Profile names a user's profile, which need not exist.
func (r Root) Profile(user string) Profile {
	return Profile{User: user, Path: filepath.Join(r.Path, user), records: filepath.Join(r.Path, recordsDir, user)}
}

// List returns the profiles that exist, in the order of their ids.
func (r Root) List() ([]Profile, error) {
	if err := r.Check(); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(r.Path)
	if absent(err) {
		return nil, nil
	}
	var profiles []Profile
	for _, entry := range entries {
		if id, err := ParseID(entry.Name()); err == nil && id == entry.Name() && entry.IsDir() {
			profiles = append(profiles, r.Profile(id))
		}
	}
	return profiles, err
}

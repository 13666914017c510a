package profile

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Kit maps relative paths to the content of files that a sandbox may read and run.
// It lies outside the home and is named after its content, so sandboxes with
// different policies never share one, and it needs no rule beneath a grant.
type Kit map[string]string

func (k Kit) name() string {
	var all strings.Builder
	for _, path := range slices.Sorted(maps.Keys(k)) {
		fmt.Fprintf(&all, "%q %d %s", path, len(k[path]), k[path])
	}
	return "kit-" + digest(all.String())[:16]
}

// KitPath returns the directory that Ensure puts the kit in.
func (p Profile) KitPath(k Kit) string { return filepath.Join(p.records, k.name()) }

func (p Profile) arrangeKits(before, after []string, want Kit) error {
	for _, name := range before {
		if !slices.Contains(after, name) {
			if err := os.RemoveAll(filepath.Join(p.records, filepath.Base(name))); err != nil {
				return err
			}
		}
	}
	if len(want) == 0 {
		return nil
	}
	// A kit that a kill left half removed lacks one of its files.
	dir := p.KitPath(want)
	for path, content := range want {
		if path = filepath.Join(dir, path); exists(path) {
			continue
		}
		mode, temporary := fs.FileMode(0o400), filepath.Join(p.records, "kit.new")
		if strings.HasPrefix(content, "#!") {
			mode = 0o500
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		_ = os.Remove(temporary)
		if err := writeScript(temporary, content, mode); err != nil {
			return err
		}
		if err := os.Rename(temporary, path); err != nil {
			return err
		}
	}
	return nil
}

// writeScript keeps children from being forked meanwhile: one that held the file
// open would keep it from being run.
func writeScript(path, content string, mode fs.FileMode) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return writeSynced(os.OpenFile, path, content, os.O_EXCL, mode)
}

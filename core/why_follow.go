package core

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// destination is where a path leads.
type destination struct {
	path string
	// existing is the deepest part of path that exists, and mode is its mode.
	existing string
	mode     fs.FileMode
	// steps are the links that were crossed, and the directories left through "..".
	steps []string
	// err is why the kernel would get nowhere, even once directories are made.
	err error
}

func (d destination) absent() bool { return d.path != d.existing }

// follow walks an absolute path as the kernel does. A rule's path is resolved more
// leniently, since a rule may speak of what cannot be reached yet.
func follow(path string) destination {
	const maxLinks = 40
	d := destination{path: "/", existing: "/", mode: fs.ModeDir}
	for names, links := strings.Split(path, "/"), 0; len(names) > 0; {
		name, dir := names[0], d.path
		names = names[1:]
		if !d.mode.IsDir() {
			d.err = syscall.ENOTDIR
		} else if name == ".." && d.absent() {
			d.err = syscall.ENOENT
		} else if name == ".." {
			d.steps = append(d.steps, dir)
		}
		if d.path = filepath.Join(dir, name); d.err != nil || dir != d.existing {
			continue
		}
		if process, _, ok := processEntry(d.path); ok && (process == "self" || exists(d.path)) {
			// The links in there lead elsewhere for the sandbox than for this process.
			d.path = filepath.Join(d.path, filepath.Join(names...))
			d.existing = d.path
			return d
		}
		info, err := os.Lstat(d.path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			d.err = errors.Unwrap(err)
		case info.Mode()&fs.ModeSymlink == 0:
			d.existing, d.mode = d.path, info.Mode()
		case links == maxLinks:
			d.err = syscall.ELOOP
		default:
			var target string
			if target, d.err = os.Readlink(d.path); filepath.IsAbs(target) {
				dir = "/"
			}
			d.steps, d.path, d.existing = append(d.steps, d.path), dir, dir
			names, links = append(strings.Split(target, "/"), names...), links+1
		}
	}
	return d
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// processEntry splits /proc/PROCESS/ENTRY. The process is a number or "self".
func processEntry(path string) (process, entry string, ok bool) {
	rest, ok := strings.CutPrefix(path, "/proc/")
	if process, entry, _ = strings.Cut(rest, "/"); process == "thread-self" {
		process = "self"
	}
	return process, entry, ok && (process == "self" || strings.Trim(process, "0123456789") == "")
}

// permissions tells what the file system lets a sandbox of this account do.
func (d destination) permissions() (read, write bool) {
	if process, _, ok := processEntry(d.path); ok && process == "self" {
		return true, true
	}
	for dir := d.existing; dir != "/"; {
		if dir = filepath.Dir(dir); !permitted(dir, unix.X_OK) {
			return false, false
		}
	}
	var search uint32
	if d.mode.IsDir() && !strings.HasPrefix(d.path, "/proc/") {
		search = unix.X_OK
	}
	return d.absent() || permitted(d.existing, unix.R_OK), permitted(d.existing, unix.W_OK|search)
}

// permitted is access(2), but without the capabilities that root loses on Linux.
func permitted(path string, want uint32) bool {
	var stat unix.Stat_t
	if unix.Access(path, want) != nil || unix.Stat(path, &stat) != nil {
		return false
	}
	if os.Geteuid() != 0 || runtime.GOOS != "linux" {
		return true
	}
	shift := 0
	if groups, _ := os.Getgroups(); stat.Uid == 0 {
		shift = 6
	} else if slices.Contains(append(groups, os.Getegid()), int(stat.Gid)) {
		shift = 3
	}
	return uint32(stat.Mode)>>shift&want == want //nolint:unconvert // Mode is narrower on macOS
}

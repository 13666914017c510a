package core

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// sentry watches the directories that a backend closes only for as long as they
// stay in place, as a mount does. Whatever took their name would be open.
type sentry struct {
	events *os.File
	// held keeps each directory's inode number from being reused.
	held map[string]*os.File
}

// postSentry notes what dirs are now. That must come before they are mounted over.
func postSentry(dirs []string) (_ *sentry, err error) {
	s := &sentry{held: map[string]*os.File{}}
	if len(dirs) == 0 {
		return s, nil
	}
	defer func() {
		if err != nil {
			s.dismiss()
			err = fmt.Errorf("cannot watch the closed directories: %w\n  raise the sysctls fs.inotify.max_user_*, or choose a backend with changing-paths", err)
		}
	}()
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, err
	}
	s.events = os.NewFile(uintptr(fd), "inotify")
	for _, dir := range dirs {
		for parent := dir; parent != "/"; {
			parent = filepath.Dir(parent)
			// What this account cannot list, such as /home on some hosts, is not its own to rearrange.
			if _, err := unix.InotifyAddWatch(fd, parent, unix.IN_DELETE|unix.IN_MOVE); err != nil && (err != unix.EACCES || unix.Access(parent, unix.W_OK) == nil) {
				return nil, &os.PathError{Op: "watch", Path: parent, Err: err}
			}
		}
		if s.held[dir], err = os.OpenFile(dir, unix.O_PATH|unix.O_NOFOLLOW, 0); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// watch calls alarm once if a directory is removed, moved or replaced.
func (s *sentry) watch(alarm func(dir string)) {
	for events := make([]byte, 512); s.events != nil; {
		for dir, held := range s.held {
			was, err := held.Stat()
			if err != nil {
				return
			}
			if is, err := os.Lstat(dir); err != nil || !os.SameFile(was, is) {
				alarm(dir)
				return
			}
		}
		if _, err := s.events.Read(events); err != nil {
			return
		}
	}
}

func (s *sentry) dismiss() {
	if s == nil {
		return
	}
	for _, held := range s.held {
		held.Close()
	}
	if s.events != nil {
		go s.events.Close() // the kernel takes milliseconds over it
	}
}

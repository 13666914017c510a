package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A log is three files. When the current one is full it becomes the previous
// one, whose starts and exits move on to the history.
const (
	current  = ".jsonl"
	previous = ".jsonl.1"
	history  = ".jsonl.2"

	maxFileSize  = 4 << 20
	maxFieldSize = 4096
)

// Log appends to one user's record. It is safe for concurrent use.
type Log struct {
	user, stem string
	maxSize    int64

	mu   sync.Mutex
	file *os.File
}

// Open opens user's log in dir, and makes either if it is missing.
func Open(dir, user string) (*Log, error) {
	stem, err := stemOf(dir, user)
	if err != nil {
		return nil, err
	}
	l := &Log{user: user, stem: stem, maxSize: maxFileSize}
	if err := l.reopen(); err != nil {
		return nil, err
	}
	return l, nil
}

func stemOf(dir, user string) (string, error) {
	if user == "" || user[0] == '.' || strings.ContainsAny(user, "/\x00") {
		return "", fmt.Errorf("%q is not a user's id", user)
	}
	return filepath.Join(dir, user), nil
}

// Record appends e. Text longer than a path can be is cut.
func (l *Log) Record(e Event) error {
	if e.Time.IsZero() {
		e.Time = time.Now()
	}
	e.Version, e.User, e.Time = Version, l.user, e.Time.UTC().Truncate(time.Microsecond)
	for _, field := range []*string{&e.Program, &e.Operation, &e.Target, &e.Note} {
		if len(*field) > maxFieldSize {
			*field = (*field)[:maxFieldSize] + "..."
		}
	}
	line, err := e.JSON()
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for {
		size, err := l.makeRoom()
		if err != nil {
			return err
		}
		if size >= 2*l.maxSize && !e.lasting() {
			return errors.New("the log is full and locked by another process")
		}
		// One write with O_APPEND: the lines of different processes do not mix.
		if _, err = l.file.Write(line); err != nil || !e.lasting() || isAt(l.file, l.stem+current) {
			return err
		}
		// The file was rotated meanwhile, perhaps out of the log. Readers drop a double.
		if err := l.reopen(); err != nil {
			return err
		}
	}
}

// Close ends the use of l.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.file.Close()
}

func (e Event) lasting() bool { return e.Kind == Start || e.Kind == Exit }

func (l *Log) reopen() error {
	const flags = os.O_WRONLY | os.O_APPEND | os.O_CREATE | syscall.O_NOFOLLOW
	file, err := os.OpenFile(l.stem+current, flags, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(filepath.Dir(l.stem), 0o700); err == nil {
			file, err = os.OpenFile(l.stem+current, flags, 0o600)
		}
	}
	if err != nil {
		return fmt.Errorf("opening the log: %w", err)
	}
	if l.file != nil {
		l.file.Close()
	}
	l.file = file
	return nil
}

// makeRoom moves on from a file that is full, as every rotated one is, or deleted.
// It never waits for another process, which might be suspended.
func (l *Log) makeRoom() (size int64, err error) {
	info, err := l.file.Stat()
	if err != nil {
		return 0, err
	}
	if info.Size() < l.maxSize && info.Sys().(*syscall.Stat_t).Nlink > 0 {
		return info.Size(), nil
	}
	if isAt(l.file, l.stem+current) {
		fd := int(l.file.Fd())
		if syscall.Flock(fd, syscall.LOCK_EX|syscall.LOCK_NB) == syscall.EWOULDBLOCK {
			return info.Size(), nil
		}
		if isAt(l.file, l.stem+current) {
			err = l.rotate()
		}
		if err = errors.Join(err, syscall.Flock(fd, syscall.LOCK_UN)); err != nil {
			return 0, fmt.Errorf("rotating the log: %w", err)
		}
	}
	return 0, l.reopen()
}

func (l *Log) rotate() error {
	var kept []byte
	for _, suffix := range []string{history, previous} {
		data, err := os.ReadFile(l.stem + suffix)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for line := range bytes.Lines(data) {
			// Quotes inside a string are escaped, so a sandbox's text cannot match.
			if bytes.Contains(line, []byte(`"kind":"`+Start+`"`)) || bytes.Contains(line, []byte(`"kind":"`+Exit+`"`)) {
				kept = append(kept, line...)
			}
		}
	}
	if excess := int64(len(kept)) - l.maxSize; excess > 0 {
		_, kept, _ = bytes.Cut(kept[excess:], []byte("\n"))
	}
	draft := l.stem + history + ".new"
	if err := os.WriteFile(draft, kept, 0o600); err != nil {
		return err
	}
	if err := os.Rename(draft, l.stem+history); err != nil {
		return err
	}
	return os.Rename(l.stem+current, l.stem+previous)
}

// isAt reports whether path still names file.
func isAt(file *os.File, path string) bool {
	opened, err := file.Stat()
	if err != nil {
		return false
	}
	named, err := os.Lstat(path)
	return err == nil && os.SameFile(opened, named)
}

package audit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const pollInterval = 100 * time.Millisecond

// Read returns the events of user, or of every user if that is empty, oldest
// first. A missing log is an empty one, and a damaged line is passed over.
func Read(dir, user string) ([]Event, error) {
	r := reader{dir: dir, user: user}
	defer r.close()
	return r.poll()
}

// Follow hands what Read returns to emit, and then each batch of new events,
// until ctx ends or emit fails.
func Follow(ctx context.Context, dir, user string, emit func([]Event) error) error {
	r := reader{dir: dir, user: user}
	defer r.close()
	for first := true; ; first = false {
		events, err := r.poll()
		if err == nil && (first || len(events) > 0) {
			err = emit(events)
		}
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}

type reader struct {
	dir, user string
	// tails holds the open files of each log, oldest first.
	tails map[string][]*tail
}

// poll returns the events that it has not returned before.
func (r *reader) poll() ([]Event, error) {
	stems, err := r.stems()
	if err != nil {
		return nil, err
	}
	if r.tails == nil {
		r.tails = map[string][]*tail{}
	}
	var events []Event
	for _, stem := range stems {
		tails, err := advance(stem, r.tails[stem])
		r.tails[stem] = tails
		for _, t := range tails {
			if err == nil {
				events, err = t.read(events)
			}
		}
		if err != nil {
			return nil, err
		}
		// The last file but one stays open: a slow writer may yet append to it.
		for ; len(tails) > 2; tails = tails[1:] {
			tails[0].file.Close()
		}
		r.tails[stem] = tails
	}
	slices.SortStableFunc(events, func(a, b Event) int { return a.Time.Compare(b.Time) })
	// Record writes a start or an exit again if it may have been lost.
	seen := map[Event]bool{}
	return slices.DeleteFunc(events, func(e Event) bool {
		if !e.lasting() {
			return false
		}
		if e.Status != nil {
			e.Status, e.Note = nil, strconv.Itoa(*e.Status)
		}
		double := seen[e]
		seen[e] = true
		return double
	}), nil
}

func (r *reader) stems() ([]string, error) {
	if r.user != "" {
		stem, err := stemOf(r.dir, r.user)
		return []string{stem}, err
	}
	entries, err := os.ReadDir(r.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var stems []string
	for _, entry := range entries {
		if user, ok := strings.CutSuffix(entry.Name(), current); ok {
			stems = append(stems, filepath.Join(r.dir, user))
		}
	}
	return stems, err
}

func (r *reader) close() {
	for _, tails := range r.tails {
		for _, t := range tails {
			t.file.Close()
		}
	}
}

// advance adds to tails those files of a log that are new to it.
func advance(stem string, tails []*tail) ([]*tail, error) {
	suffixes := []string{history, previous, current}
	if len(tails) > 0 {
		if isAt(tails[len(tails)-1].file, stem+current) {
			return tails, nil
		}
		suffixes = suffixes[1:]
	}
	// A rotation holds this lock, so the files are opened before it or after.
	if lock, err := os.Open(stem + current); err == nil {
		defer lock.Close()
		_ = syscall.Flock(int(lock.Fd()), syscall.LOCK_SH)
	}
	for _, suffix := range suffixes {
		file, err := os.Open(stem + suffix)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return tails, err
		}
		info, err := file.Stat()
		if err != nil || slices.ContainsFunc(tails, func(t *tail) bool { return os.SameFile(t.info, info) }) {
			file.Close()
			continue
		}
		tails = append(tails, &tail{file: file, info: info})
	}
	return tails, nil
}

type tail struct {
	file    *os.File
	info    fs.FileInfo
	partial []byte
}

func (t *tail) read(events []Event) ([]Event, error) {
	data, err := io.ReadAll(t.file)
	data = append(t.partial, data...)
	end := bytes.LastIndexByte(data, '\n') + 1
	t.partial = bytes.Clone(data[end:])
	for line := range bytes.Lines(data[:end]) {
		// A write that a full disk cut short leaves a stump before the next event.
		line = line[max(0, bytes.LastIndex(line, []byte(`{"v":`))):]
		var e Event
		if json.Unmarshal(line, &e) == nil && e.Version > 0 {
			events = append(events, e)
		}
	}
	return events, err
}

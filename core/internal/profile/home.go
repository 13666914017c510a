package profile

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Entry is a link or a file that Cordon manages in a home.
type Entry struct {
	// Path is relative to the home. A file's content is the kit's at the same path.
	Path   string `json:"path"`
	Link   string `json:"link,omitempty"`
	Digest string `json:"sha256,omitempty"`
}

// File is the entry for a file with this content.
func File(path, content string) Entry { return Entry{Path: path, Digest: digest(content)} }

// Guard is the path to make read-only, so that the entry stays. For a link that is
// its directory, since not every backend can hold a link in place.
func (e Entry) Guard() string {
	if e.Link != "" {
		return filepath.Dir(e.Path)
	}
	return e.Path
}

func digest(content string) string {
	sum := sha256.Sum256([]byte(content))
	return hex.EncodeToString(sum[:])
}

// home changes a directory in which a user may have put anything, and may be at
// work. No link is followed, and root keeps one that appears meanwhile from
// leading out.
type home struct {
	root      *os.Root
	entered   map[string]bool
	displaced []string
}

// put makes entry, in place of previous.
func (h *home) put(entry, previous Entry, content string) error {
	if _, err := h.enter(filepath.Dir(entry.Path), displacing); err != nil {
		return err
	}
	info, err := h.root.Lstat(entry.Path)
	switch {
	case absent(err):
	case err != nil:
		return err
	case h.holds(entry, info):
		return nil
	case !h.holds(previous, info):
		if err := h.displace(entry.Path); err != nil {
			return err
		}
	}
	if entry.Link == "" {
		return h.write(entry.Path, content, 0o400)
	}
	return h.replace(entry.Path, func(temporary string) error { return h.root.Symlink(entry.Link, temporary) })
}

// remove leaves whatever the user has put in the entry's place.
func (h *home) remove(entry Entry) error {
	if there, err := h.enter(filepath.Dir(entry.Path), looking); !there {
		return err
	}
	if info, err := h.root.Lstat(entry.Path); err != nil || !h.holds(entry, info) {
		return nil
	}
	return h.root.Remove(entry.Path)
}

func (h *home) seed(path, content string) error {
	if there, err := h.enter(filepath.Dir(path), making); !there {
		return err
	}
	if _, err := h.root.Lstat(path); !absent(err) {
		return err
	}
	return h.write(path, content, 0o600)
}

// holds reports whether the file that info describes is entry.
func (h *home) holds(entry Entry, info fs.FileInfo) bool {
	if entry.Link != "" {
		target, _ := h.root.Readlink(entry.Path)
		return target == entry.Link
	}
	// Under a second name, the file would be writable.
	if entry.Digest == "" || !info.Mode().IsRegular() || info.Sys().(*syscall.Stat_t).Nlink != 1 {
		return false
	}
	file, err := h.root.OpenFile(entry.Path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, min(info.Size()+1, maxManagedSize)))
	return err == nil && digest(string(content)) == entry.Digest
}

// maxManagedSize is far above any file that Cordon writes.
const maxManagedSize = 64 << 20

// insistence is how far enter goes to get a directory.
type insistence int

const (
	looking insistence = iota
	making
	displacing
)

// enter reports whether dir, and each directory above it, is a real one.
func (h *home) enter(dir string, how insistence) (bool, error) {
	if h.entered[dir] {
		return true, nil
	}
	if there, err := h.enter(filepath.Dir(dir), how); !there {
		return false, err
	}
	info, err := h.root.Lstat(dir)
	switch {
	case err == nil && info.IsDir():
		if info.Mode().Perm()&0o700 != 0o700 {
			err = h.root.Chmod(dir, info.Mode().Perm()|0o700)
		}
	case err == nil && how == displacing:
		if err = h.displace(dir); err == nil {
			err = h.root.Mkdir(dir, 0o700)
		}
	case absent(err) && how >= making:
		err = h.root.Mkdir(dir, 0o700)
	case err == nil || absent(err):
		return false, nil
	}
	h.entered[dir] = err == nil
	return err == nil, err
}

// displace moves a file of the user's to the top of the home, where nothing loads it.
func (h *home) displace(path string) error {
	name := "displaced-" + strings.ToLower(rand.Text()[:6]) + "-" + strings.TrimLeft(filepath.Base(path), ".")
	if info, err := h.root.Lstat(path); err == nil && info.IsDir() {
		_ = h.root.Chmod(path, info.Mode().Perm()|0o700) // moving a directory writes its ".."
	}
	if err := h.root.Rename(path, name); err != nil {
		return err
	}
	h.displaced = append(h.displaced, name)
	return nil
}

func (h *home) write(path, content string, mode fs.FileMode) error {
	return h.replace(path, func(temporary string) error {
		return writeSynced(h.root.OpenFile, temporary, content, os.O_EXCL, mode)
	})
}

// replace makes a file under another name first, so that path is never half there.
func (h *home) replace(path string, create func(temporary string) error) error {
	const temporary = ".cordon-new"
	if _, err := h.root.Lstat(temporary); err == nil && h.root.Remove(temporary) != nil {
		if err := h.displace(temporary); err != nil {
			return err
		}
	}
	if err := create(temporary); err != nil {
		return err
	}
	return h.root.Rename(temporary, path)
}

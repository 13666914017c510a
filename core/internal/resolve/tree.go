package resolve

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/cordon/cordon/sdk/policy"
)

// tree resolves paths, looking at each directory entry once. Unlike
// filepath.EvalSymlinks it goes on past the part that exists, tells which links it
// crossed, and gives each file one spelling.
type tree struct {
	nodes     map[string]*node
	spellings map[identity]string
	lstat     func(string, *syscall.Stat_t) error
	// stat and missing are shared, since fresh memory is half the cost of a start.
	stat    syscall.Stat_t
	missing node
}

type node struct {
	kind     policy.Kind
	mode     uint32
	owner    int
	id       identity
	spelling string
	target   string
	err      error // why it is absent
}

type identity struct{ device, inode uint64 }

func (n *node) is(fileType uint32) bool { return n.mode&syscall.S_IFMT == fileType }

type found struct {
	*node
	path  string
	links []policy.Link
	// barrier is the directory that could not be searched, if that is why it is absent.
	barrier string
}

// errPerProcess marks a path through /proc/self, which means something else inside.
var errPerProcess = errors.New("it leads through /proc/self")

const (
	maxLinks = 40
	// dataVolume is where macOS shows /Users and its kin a second time.
	dataVolume = "/System/Volumes/Data"
	// maxFileSize bounds the configuration files of other programs that are read.
	maxFileSize = 16 << 20
)

func newTree(size int) *tree {
	return &tree{
		nodes: make(map[string]*node, size), spellings: make(map[identity]string, size/2),
		lstat: syscall.Lstat, missing: node{err: syscall.ENOENT},
	}
}

func (t *tree) find(path string) found {
	f := found{path: "/", node: t.look("/")}
	for rest := path; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		switch name {
		case "", ".":
			continue
		case "..":
			f.path, f.barrier = filepath.Dir(f.path), ""
			f.node = t.look(f.path)
			continue
		}
		dir := f.path
		if end := len(dir) + 1 + len(name); end <= len(path) && path[:len(dir)] == dir && path[len(dir)] == '/' && path[len(dir)+1:end] == name {
			f.path = path[:end] // the usual case needs no new string
		} else {
			f.path = join(dir, name)
		}
		switch {
		case f.kind == policy.Absent:
		case f.path == "/proc/self" || f.path == "/proc/thread-self":
			f.node = &node{err: errPerProcess}
		case len(f.links) > maxLinks:
			f.node = &node{err: syscall.ELOOP}
		default:
			if f.node = t.look(f.path); f.kind != policy.Absent {
				f.path = f.spelling
			} else if f.err == syscall.EACCES {
				f.barrier = dir
			}
		}
		if f.kind == policy.Symlink {
			f.links = append(f.links, policy.Link{Path: f.path, Target: f.target})
			if rest = f.target + "/" + rest; filepath.IsAbs(f.target) {
				dir = "/"
			}
			f.path, f.node = dir, t.look(dir)
		}
	}
	return f
}

func join(dir, name string) string { return strings.TrimSuffix(dir, "/") + "/" + name }

// spelling returns the one path that stands for a file. Where a volume ignores case
// or Unicode form, rules in two spellings must still meet.
func (t *tree) spelling(path string, id identity) string {
	if short, ok := strings.CutPrefix(path, dataVolume+"/"); ok && t.look("/"+short).id == id {
		path = "/" + short
	}
	if first, seen := t.spellings[id]; !seen {
		t.spellings[id] = path
	} else if first != path && t.sameEntry(first, path) {
		return first
	}
	return path
}

// sameEntry tells two spellings of one name from hard links and bind mounts, which
// are each listed.
func (t *tree) sameEntry(a, b string) bool {
	ascii := utf8.RuneCountInString(a+b) == len(a)+len(b)
	if filepath.Dir(a) != filepath.Dir(b) || ascii && !strings.EqualFold(a, b) {
		return false
	}
	listed := 0
	for _, entry := range list(filepath.Dir(a)) {
		if entry.Name() == filepath.Base(a) || entry.Name() == filepath.Base(b) {
			listed++
		}
	}
	return listed < 2
}

func (t *tree) look(path string) *node {
	n := t.nodes[path]
	if n == nil {
		n = t.inspect(path)
		t.nodes[path] = n
	}
	return n
}

func (t *tree) inspect(path string) *node {
	if err := t.lstat(path, &t.stat); err == syscall.ENOENT {
		return &t.missing
	} else if err != nil {
		return &node{err: err}
	}
	n := &node{kind: policy.File, owner: int(t.stat.Uid), mode: uint32(t.stat.Mode), id: identity{uint64(t.stat.Dev), t.stat.Ino}} //nolint:unconvert // the types differ by system
	if n.is(syscall.S_IFDIR) {
		n.kind = policy.Directory
	} else if n.is(syscall.S_IFLNK) {
		if n.target, n.err = os.Readlink(path); n.err != nil {
			return &node{err: n.err}
		}
		n.kind = policy.Symlink
	}
	n.spelling = t.spelling(path, n.id)
	return n
}

func (t *tree) exists(path string) bool { return t.find(path).kind != policy.Absent }

// read returns the text of a regular file, which a sandbox may have written, or "".
func (t *tree) read(path string) string {
	f := t.find(path)
	if !f.is(syscall.S_IFREG) {
		return ""
	}
	file, err := os.OpenFile(f.path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxFileSize))
	return string(text)
}

// readDir lists a directory in no order, and follows no link to it.
func readDir(dir string) ([]os.DirEntry, error) {
	fd, err := syscall.Open(dir, syscall.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), dir) // os.Open would take five more calls to try polling it
	defer file.Close()
	return file.ReadDir(-1)
}

func isEmpty(dir string) bool {
	file, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer file.Close()
	_, err = file.Readdirnames(1)
	return err == io.EOF
}

// list is readDir for callers to whom an unreadable directory is an empty one.
func list(dir string) []os.DirEntry {
	entries, _ := readDir(dir)
	return entries
}

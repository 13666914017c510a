package resolve

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/cordon/cordon/sdk/policy"
)

// tree resolves paths, looking at each directory entry once. Unlike
// filepath.EvalSymlinks it goes on past the part that exists, and tells which
// links it crossed.
type tree struct{ nodes map[string]node }

type node struct {
	kind     policy.Kind
	isSocket bool
	owner    int
	target   string
	err      error // why it is absent
}

type link struct {
	policy.Link
	owner int
}

type found struct {
	node
	path  string
	links []link
}

// errPerProcess marks a path through /proc/self, which means something else inside.
var errPerProcess = errors.New("it leads through /proc/self")

const maxLinks = 40

func newTree() *tree { return &tree{nodes: make(map[string]node, 256)} }

func (t *tree) find(path string) found {
	f := found{path: "/", node: node{kind: policy.Directory}}
	for rest := path; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		switch name {
		case "", ".":
			continue
		case "..":
			f.path = filepath.Dir(f.path)
			f.node = t.look(f.path)
			continue
		}
		dir := f.path
		f.path = strings.TrimSuffix(dir, "/") + "/" + name
		switch {
		case f.kind == policy.Absent:
		case f.path == "/proc/self" || f.path == "/proc/thread-self":
			f.node = node{err: errPerProcess}
		case len(f.links) > maxLinks:
			f.node = node{err: syscall.ELOOP}
		default:
			f.node = t.look(f.path)
		}
		if f.kind == policy.Symlink {
			f.links = append(f.links, link{policy.Link{Path: f.path, Target: f.target}, f.owner})
			if rest = f.target + "/" + rest; filepath.IsAbs(f.target) {
				dir = "/"
			}
			f.path, f.node = dir, t.look(dir)
		}
	}
	return f
}

func (t *tree) look(path string) node {
	n, known := t.nodes[path]
	if known {
		return n
	}
	var stat syscall.Stat_t
	if n.err = syscall.Lstat(path, &stat); n.err == nil {
		n.owner = int(stat.Uid)
		switch stat.Mode & syscall.S_IFMT {
		case syscall.S_IFDIR:
			n.kind = policy.Directory
		case syscall.S_IFLNK:
			if n.target, n.err = os.Readlink(path); n.err == nil {
				n.kind = policy.Symlink
			}
		default:
			n.kind, n.isSocket = policy.File, stat.Mode&syscall.S_IFMT == syscall.S_IFSOCK
		}
	}
	t.nodes[path] = n
	return n
}

package bwrap

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/plugin-bwrap/internal/pid1"
	"github.com/cordon/cordon/sdk/policy"
)

// passOnly is the mode of a directory that can be entered but not listed.
const passOnly = "0111"

// mounts turns places into bubblewrap's operations.
type mounts struct {
	// root mounts the host's root directory, if that is granted.
	root       []string
	operations []string
	// seals make directories in memory read-only, once all is mounted in them.
	seals []string
	// around holds the mounts that contain the place at hand, outermost first.
	around []place
	made   map[string]bool
	// pins lists, for each writable grant, the directories that must stay put.
	pins     []pinned
	covers   []pid1.Cover
	expected []pid1.Mount
}

type pinned struct {
	grant string
	dirs  []string
}

func arrange(places []place, bubblewrap string) (*mounts, error) {
	slices.SortStableFunc(places, func(a, b place) int { return policy.ComparePaths(a.Path, b.Path) })
	places = slices.CompactFunc(places, func(a, b place) bool { return a.Path == b.Path })
	m := &mounts{made: map[string]bool{}, around: []place{{Rule: policy.Rule{Path: "/"}, content: closed}}}
	if places[0].Path != "/" {
		m.seals = []string{"--chmod", passOnly, "/", "--remount-ro", "/"}
	}
	staging := markCrowds(places, bubblewrap)
	for _, p := range places {
		if err := m.add(p); err != nil {
			return nil, err
		}
		if p.Path == "/" {
			m.root, m.operations = m.operations, nil
		}
	}
	if len(staging) > 0 {
		m.do(staging...)
		m.close(place{Rule: policy.Rule{Path: pid1.Stage}, late: true})
	}
	return m, nil
}

func (m *mounts) add(p place) error {
	for !policy.Contains(m.outer().Path, p.Path) {
		m.around = m.around[:len(m.around)-1]
	}
	switch outer := m.outer(); outer.content {
	case hostPath, hostDevice, ownProc:
		if p.content == link || p.content == keptLink && outer.Access != policy.Write {
			return nil // it is there already
		}
		if outer.Access == policy.Write && outer.content != ownProc {
			m.pin(outer.Path, between(outer.Path, p.Path))
		}
	default:
		if p.content == keptLink || p.content == closed && !madeWithDev(p.Path) {
			return nil // there is nothing to hide
		}
		m.leadTo(p.Path)
		if p.late && p.Kind == policy.File {
			m.do("--symlink", ".", p.Path) // a file can be mounted on it, and it needs no descriptor to make
		} else if p.late {
			m.do("--dir", p.Path)
		}
	}
	return m.mount(p)
}

func (m *mounts) outer() place { return m.around[len(m.around)-1] }

// leadTo makes the directories on the way to path, closed as they are on the host.
func (m *mounts) leadTo(path string) {
	for _, dir := range between(m.outer().Path, path) {
		switch {
		case m.outer().content == scratch:
			m.emptyDirectory(dir)
			m.around = append(m.around, place{Rule: policy.Rule{Path: dir}, content: closed})
		case !m.made[dir]:
			m.made[dir] = true
			m.do("--perms", passOnly, "--dir", dir)
		}
	}
}

func (m *mounts) mount(p place) error {
	var err error
	switch p.content {
	case link:
		m.do("--symlink", p.source, p.Path)
		return nil
	case keptLink:
		m.cover(pid1.KeepLink, p.Path)
		return nil
	case hostPath, hostDevice:
		err = m.bind(p)
	case closed:
		if p.Kind == policy.File { // a device, on a mount that allows none, cannot be opened
			err = m.bind(place{Rule: policy.Rule{Path: p.Path, Access: policy.Read}, content: hostPath, source: os.DevNull, late: p.late})
		} else {
			m.close(p)
		}
	case scratch:
		m.do("--perms", "1777", "--tmpfs", p.Path)
	case ownProc:
		m.do("--proc", p.Path)
		if p.Access != policy.Write {
			m.seal(p.Path)
		}
	case ownDev:
		m.do("--dev", p.Path)
		m.seal(p.Path)
	}
	m.around = append(m.around, p)
	return err
}

func (m *mounts) bind(p place) error {
	source := cmp.Or(p.source, p.Path)
	found, err := pid1.Inspect(source)
	if errors.Is(err, fs.ErrNotExist) {
		found.Identity = "missing" // a plan names places that it does not make; a launch would stop here
	} else if err != nil {
		return fmt.Errorf("%s changed while the sandbox was being prepared: %w\n  start it again", source, err)
	}
	found.Path, found.ReadOnly = p.Path, found.ReadOnly || p.Access != policy.Write
	switch {
	case p.late && source == os.DevNull:
		m.cover(pid1.Hide, p.Path)
	case p.late && p.Access == policy.Write:
		m.cover(pid1.BindWrite, p.Path)
	case p.late:
		m.cover(pid1.BindRead, p.Path)
	case p.content == hostDevice:
		m.do("--dev-bind", source, p.Path)
	case p.Access == policy.Write:
		m.do("--bind", source, p.Path)
	default:
		m.do("--ro-bind", source, p.Path)
	}
	m.expected = append(m.expected, found)
	return nil
}

func (m *mounts) close(p place) {
	if p.late {
		m.cover(pid1.Close, p.Path)
	} else {
		m.emptyDirectory(p.Path)
	}
	m.expected = append(m.expected, pid1.Mount{Path: p.Path, ReadOnly: true})
}

func (m *mounts) cover(kind pid1.Cover, path string) {
	m.covers = append(m.covers, kind+pid1.Cover(path))
}

func (m *mounts) emptyDirectory(dir string) {
	m.do("--perms", passOnly, "--tmpfs", dir)
	m.seal(dir)
}

func (m *mounts) do(operation ...string) { m.operations = append(m.operations, operation...) }
func (m *mounts) seal(dir string)        { m.seals = append(m.seals, "--remount-ro", dir) }

func (m *mounts) pin(grant string, dirs []string) {
	for _, dir := range dirs {
		if m.made[dir] {
			continue
		}
		m.made[dir] = true
		if len(m.pins) == 0 || m.pins[len(m.pins)-1].grant != grant {
			m.pins = append(m.pins, pinned{grant: grant})
		}
		last := &m.pins[len(m.pins)-1]
		last.dirs = append(last.dirs, dir)
	}
}

// arguments puts the pins before the mounts that are seen. The kernel refuses to rename or remove a
// directory that is a mount point anywhere in the caller's namespace. So the pins
// are mounted on a second, read-only view of the grant, which /dev then covers.
// In the view that commands see they are no boundary, which rename and link
// would refuse to cross.
func (m *mounts) arguments() []string {
	var pins []string
	if len(m.root) > 0 && len(m.pins) > 0 {
		pins = []string{"--tmpfs", "/dev"} // or the second views would be made in the host's
	}
	for i, p := range m.pins {
		stage := "/dev/" + strconv.Itoa(i)
		pins = append(pins, "--ro-bind", p.grant, stage)
		for _, dir := range slices.Backward(p.dirs) { // a pin hides what lies beneath it
			pins = append(pins, "--tmpfs", filepath.Join(stage, strings.TrimPrefix(dir, p.grant)))
		}
	}
	return slices.Concat(m.root, pins, m.operations, m.seals)
}

// between lists the directories strictly between dir and path, outermost first.
func between(dir, path string) []string {
	var dirs []string
	for path = filepath.Dir(path); len(path) > len(dir); path = filepath.Dir(path) {
		dirs = append(dirs, path)
	}
	slices.Reverse(dirs)
	return dirs
}

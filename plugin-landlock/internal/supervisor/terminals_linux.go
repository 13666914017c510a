package supervisor

import (
	"strconv"
	"strings"
	"sync"

	"github.com/cordon/cordon/plugin-landlock/internal/plan"
	"github.com/cordon/cordon/plugin-landlock/internal/ruleset"
	"golang.org/x/sys/unix"
)

// terminals are the ptys that the sandbox has made. Numbers are reused, so each
// is held by an O_PATH descriptor, which goes stale when the master closes.
type terminals struct {
	mutex      sync.Mutex
	byPath     map[string]int
	spareTaken bool
}

// OpenPty makes a terminal, and returns its master and the path of its other end.
func OpenPty() (master int, path string, err error) {
	if master, err = unix.Open(plan.Ptmx, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0); err != nil {
		return -1, "", err
	}
	if path, err = peerPath(master); err != nil {
		unix.Close(master)
	}
	return master, path, err
}

func peerPath(master int) (string, error) {
	n, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	return terminalPath(int(n)), err
}

func terminalPath(n int) string { return plan.Terminals + "/" + strconv.Itoa(n) }

func (s *supervisor) isPtmx(path string) bool {
	return s.Plan.Has(plan.OwnTerminals) && (path == plan.Ptmx || path == plan.Terminals+"/ptmx")
}

func (c *call) newTerminal(flags int) error {
	master, err := c.terminals.add(c.SparePty)
	if err != nil {
		return err
	}
	if flags&unix.O_NONBLOCK != 0 {
		_ = unix.SetNonblock(master, true)
	}
	return c.handOver(master, flags)
}

func (t *terminals) add(spare int) (master int, err error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	var path string
	if spare >= 0 && !t.spareTaken {
		master, t.spareTaken = spare, true
		path, err = peerPath(master)
	} else {
		master, path, err = OpenPty()
	}
	if err != nil {
		return -1, err
	}
	peer, err := openExact(path, unix.O_PATH, 0)
	if err != nil {
		unix.Close(master)
		return -1, err
	}
	if t.byPath == nil {
		t.byPath = map[string]int{}
	}
	if old, ok := t.byPath[path]; ok {
		unix.Close(old)
	}
	t.byPath[path] = peer
	return master, nil
}

// openTerminal opens path if it is one of the sandbox's terminals, and else gives pass.
func (c *call) openTerminal(path string, flags int) error {
	t := &c.terminals
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if _, ok := t.live(path); !ok {
		return pass
	}
	return c.openAgain(t.byPath[path], flags)
}

const controllingTerminal = "/dev/tty"

// openControllingTerminal opens what /dev/tty means to the caller.
func (c *call) openControllingTerminal(flags int) error {
	const ptyMajor, deviceField = 136, 4
	stat := readSmall(procFile(c.tid(), "stat"))
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) > deviceField {
		if device, _ := strconv.ParseUint(fields[deviceField], 10, 32); unix.Major(device) == ptyMajor {
			return c.openPlace(place{path: terminalPath(int(unix.Minor(device))), exists: true}, flags)
		}
	}
	return unix.ENXIO
}

// openPeer serves the ioctl that opens a terminal through its master. Landlock
// checks it as it does any open, and not every library then tries the path.
func (c *call) openPeer() error {
	index := number(descriptor{c.tid(), c.arg(0)}.info(), "tty-index", 10)
	return c.openTerminal(terminalPath(index), c.arg(2)&(unix.O_ACCMODE|unix.O_NONBLOCK|unix.O_CLOEXEC))
}

func (t *terminals) owns(o *object) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	id, ok := t.live(o.path)
	return ok && id == ruleset.IDOf(&o.stat)
}

func (t *terminals) live(path string) (ruleset.FileID, bool) {
	var stat unix.Stat_t
	peer, ok := t.byPath[path]
	if !ok || unix.Fstat(peer, &stat) != nil {
		return ruleset.FileID{}, false
	}
	return ruleset.IDOf(&stat), stat.Nlink > 0
}

package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	prefix   = "cordon-"
	commands = "/commands"
	helpers  = "/helpers"
	// hostLeaf holds the processes of a base while that has controllers enabled,
	// since a cgroup cannot have both.
	hostLeaf = "cordon.host"

	// The reserve is what the helpers can count on when the commands are at a limit.
	memoryReserve  = 64 << 20
	processReserve = 256

	cpuPeriod = 100_000 // microseconds
)

// Group is the cgroup of one sandbox.
type Group struct {
	// Route says where it came from, for people.
	Route string

	dir, lock string
	// claim is locked for as long as the group is in use, which keeps sweeps away.
	claim *os.File
	// tether keeps a systemd scope, and so its counters, until Close.
	tether *os.File
}

func (l Limits) controllers() []string {
	var names []string
	for name, set := range map[string]bool{"memory": l.Memory > 0, "pids": l.Processes > 0, "cpu": l.CPUs > 0} {
		if set {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// build makes the tree in base, around the waiting process pid.
func (g *Group) build(base string, pid int, o Options) error {
	unlock, err := lock(g.lock)
	if err != nil {
		return err
	}
	defer unlock()
	sweep(base)
	g.dir = filepath.Join(base, prefix+o.ID)
	if err := os.Mkdir(g.dir, 0o755); err != nil {
		return err
	}
	if g.claim, err = claim(g.dir); err != nil {
		return err
	}
	if err := errors.Join(os.Mkdir(g.dir+commands, 0o755), os.Mkdir(g.dir+helpers, 0o755), move(strconv.Itoa(pid), g.dir+helpers)); err != nil {
		return err
	}
	for _, dir := range []string{base, g.dir} {
		if err := enable(dir, o.controllers()); err != nil {
			return err
		}
	}
	return g.set(o.Limits)
}

func (g *Group) set(l Limits) (err error) {
	set := func(file string, value int64) {
		err = errors.Join(err, write(g.dir+file, strconv.FormatInt(value, 10)))
	}
	if l.Memory > 0 {
		set("/memory.max", l.Memory+memoryReserve)
		set(commands+"/memory.max", l.Memory)
		if _, absent := os.Stat(g.dir + "/memory.swap.max"); absent == nil {
			set("/memory.swap.max", 0)
		} else if strings.Count(read("/proc/swaps"), "\n") > 1 {
			return &Unavailable{"this host has swap that cgroups do not count", "boot with swapaccount=1, or turn swap off"}
		}
	}
	if l.Processes > 0 {
		set("/pids.max", int64(l.Processes+processReserve))
		set(commands+"/pids.max", int64(l.Processes))
	}
	if l.CPUs > 0 {
		err = errors.Join(err, write(g.dir+"/cpu.max", fmt.Sprintf("%.0f %d", l.CPUs*cpuPeriod, cpuPeriod)))
	}
	return err
}

// enable hands controllers down from dir, first moving its processes to a leaf.
func enable(dir string, controllers []string) (err error) {
	for range 50 { // they may be forking
		if err = write(dir+"/cgroup.subtree_control", "+"+strings.Join(controllers, " +")); !errors.Is(err, unix.EBUSY) {
			break
		}
		if err := os.Mkdir(dir+"/"+hostLeaf, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		moveAll(dir, dir+"/"+hostLeaf)
	}
	return err
}

// restore undoes enable's move, once nothing else in base needs the controllers.
func restore(base string) {
	leaf := base + "/" + hostLeaf
	if !slices.Equal(children(base), []string{leaf}) {
		return
	}
	for _, name := range strings.Fields(read(base + "/cgroup.subtree_control")) {
		_ = write(base+"/cgroup.subtree_control", "-"+name)
	}
	for tries := 0; tries < 50 && unix.Rmdir(leaf) == unix.EBUSY; tries++ {
		moveAll(leaf, base)
		time.Sleep(time.Duration(tries) * time.Millisecond) // one that is exiting cannot be moved
	}
}

func move(pid, to string) error { return write(to+"/cgroup.procs", pid) }

func moveAll(from, to string) {
	for pid := range strings.FieldsSeq(read(from + "/cgroup.procs")) {
		_ = move(pid, to) // it may have ended
	}
}

func children(dir string) []string {
	var dirs []string
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			dirs = append(dirs, dir+"/"+entry.Name())
		}
	}
	return dirs
}

// Dir is the group's directory.
func (g *Group) Dir() string { return g.dir }

// Hits counts the times that a limit has held back the sandbox whose group is dir.
func Hits(dir string, limit Limit) (count int) {
	file, counter, _ := strings.Cut(map[Limit]string{Memory: "memory.events oom", Processes: "pids.events max", CPUs: "cpu.stat nr_throttled"}[limit], " ")
	for _, child := range []string{"", commands, helpers} { // kernels differ in which one they count for
		for line := range strings.Lines(read(dir + child + "/" + file)) {
			if text, ok := strings.CutPrefix(line, counter+" "); ok {
				n, _ := strconv.Atoi(strings.TrimSpace(text))
				count = max(count, n)
			}
		}
	}
	return count
}

// Close kills what is left in the group, and removes it.
func (g *Group) Close() error {
	defer g.tether.Close()
	if g.claim == nil {
		return nil
	}
	defer g.claim.Close()
	removed := remove(g.dir)
	unlock, err := lock(g.lock)
	if err == nil {
		defer unlock()
		sweep(filepath.Dir(g.dir))
		restore(filepath.Dir(g.dir))
	}
	return errors.Join(removed, err)
}

func remove(dir string) (err error) {
	_ = write(dir+"/cgroup.kill", "1")
	for _, each := range append(children(dir), dir) {
		for pause := time.Millisecond; pause < 4*time.Second; pause *= 2 {
			if err = os.Remove(each); !errors.Is(err, unix.EBUSY) {
				break
			}
			time.Sleep(pause)
		}
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENODEV) { // systemd was quicker
		return nil
	}
	return err
}

// sweep removes the groups whose owners were killed. It goes by their shape as well
// as their name, since a person may have named another cgroup alike.
func sweep(base string) {
	for _, dir := range children(base) {
		if !strings.HasPrefix(filepath.Base(dir), prefix) || !slices.Equal(children(dir), []string{dir + commands, dir + helpers}) {
			continue
		}
		if orphan, err := claim(dir); err == nil {
			_ = remove(dir)
			orphan.Close()
		}
	}
}

func claim(dir string) (*os.File, error) { return openLocked(dir, os.O_RDONLY, unix.LOCK_NB) }

func lock(path string) (unlock func(), err error) {
	file, err := openLocked(path, os.O_RDWR|os.O_CREATE, 0)
	return func() { file.Close() }, err
}

func openLocked(path string, flags, how int) (*os.File, error) {
	file, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; err == unix.EINTR; {
		err = unix.Flock(int(file.Fd()), unix.LOCK_EX|how)
	}
	if err != nil {
		file.Close()
		return nil, &fs.PathError{Op: "flock", Path: path, Err: err}
	}
	return file, nil
}

package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/sdk/role"
)

// gateRole waits until it has been put into the cgroup, and only then becomes the
// launcher. Starting the launcher there directly would not do for a systemd scope,
// which only the process that asks for it can enter.
const gateRole role.Role = "cgroup"

const gateDeadline = 30 * time.Second

func init() { gateRole.Run(runGate) }

// Start starts launcher within the limits. After an error, nothing is running.
func Start(launcher *exec.Cmd, o Options) (*Group, error) {
	base, err := findBase(o.controllers())
	if err != nil {
		return nil, err
	}
	fd := strconv.Itoa(3 + len(launcher.ExtraFiles))
	env := append(slices.Clone(launcher.Env), o.Variable+"="+fd)
	order := slices.Concat([]string{strconv.Itoa(len(env))}, env, launcher.Args)
	launcher.Args, launcher.Env = gateRole.Argv(o.Binary, fd), []string{}
	g := &Group{Route: "the delegated cgroup " + base, lock: o.Lock}
	if base == "" {
		if err := inScope(launcher, o); err != nil {
			return nil, err
		}
		g.Route = "a scope of systemd"
	}
	if g.tether, err = startGate(launcher); err != nil {
		return nil, err
	}
	if err = g.admit(launcher.Process.Pid, base, o, order); err == nil {
		return g, nil
	}
	_ = launcher.Process.Kill()
	_ = launcher.Wait()
	_ = g.Close()
	if _, explained := errors.AsType[*Unavailable](err); explained {
		return nil, err
	} else if said, ok := launcher.Stderr.(fmt.Stringer); ok && base == "" && g.dir == "" {
		return nil, noScope(cmp.Or(said.String(), err.Error()))
	}
	return nil, &Unavailable{"cannot set up " + g.Route + ": " + strings.ReplaceAll(err.Error(), "\n", "; "), "check that the account owns it, and that it is an ordinary (domain) cgroup"}
}

// startGate returns a socket to the gate, which reserves two descriptors in it.
func startGate(gate *exec.Cmd) (*os.File, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	_ = unix.SetNonblock(pair[0], true) // for deadlines
	ours, theirs := os.NewFile(uintptr(pair[0]), "gate"), os.NewFile(uintptr(pair[1]), "gate")
	defer theirs.Close()
	gate.Path, gate.ExtraFiles = gate.Args[0], append(gate.ExtraFiles, theirs, theirs)
	if err := gate.Start(); err != nil {
		ours.Close()
		return nil, err
	}
	return ours, ours.SetDeadline(time.Now().Add(gateDeadline))
}

// admit builds the group around the gate, and tells that what to become.
func (g *Group) admit(pid int, base string, o Options, order []string) error {
	if _, err := g.tether.Read(make([]byte, 1)); err != nil {
		return fmt.Errorf("the first process did not report: %w", err)
	}
	scoped := base == ""
	if scoped {
		var err error
		if base, err = scopeOf(pid, o); err != nil {
			return err
		}
	}
	if err := g.build(base, pid, o); err != nil {
		return err
	}
	message := strings.Join(slices.Concat([]string{g.dir, strconv.FormatBool(scoped)}, order), "\x00")
	_, err := fmt.Fprintf(g.tether, "%d\n%s", len(message), message)
	return err
}

func runGate(args []string) error {
	fd, err := strconv.Atoi(strings.Join(args, " "))
	if err != nil {
		return err
	}
	socket := os.NewFile(uintptr(fd), "gate")
	var size int
	if _, err := socket.Write([]byte{0}); err != nil {
		return err
	} else if _, err := fmt.Fscanln(socket, &size); err != nil {
		return err
	}
	message := make([]byte, size)
	if _, err := io.ReadFull(socket, message); err != nil {
		return err
	}
	fields := strings.Split(string(message), "\x00")
	dir, scoped := fields[0], fields[1] == "true"
	variables, _ := strconv.Atoi(fields[2])
	env, argv := fields[3:3+variables], fields[3+variables:]
	if scoped {
		if err := keepScope(socket); err != nil {
			return err
		}
	}
	for i, leaf := range []string{commands, helpers} {
		procs, err := unix.Open(dir+leaf+"/cgroup.procs", unix.O_WRONLY|unix.O_CLOEXEC, 0)
		if err == nil {
			err = unix.Dup3(procs, fd+i, 0)
		}
		if err != nil {
			return &os.PathError{Op: "open", Path: dir + leaf, Err: err}
		}
	}
	defer socket.Close() // and not before, by a finalizer
	return &os.PathError{Op: "start", Path: argv[0], Err: syscall.Exec(argv[0], argv, env)}
}

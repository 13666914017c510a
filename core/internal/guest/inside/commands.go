package inside

import (
	"bytes"
	"errors"
	"os"
	"syscall"
	"unsafe"

	"github.com/cordon/cordon/core/internal/guest/wire"
	"github.com/cordon/cordon/sdk/pty"
)

// The modes of access(2).
const exists, canSearch = 0, 1

func (g *guest) start(c *channel, request wire.Message) {
	cmd, err := request.Command()
	if err == nil {
		// The child's own failure would not tell its chdir from its exec.
		err = syscall.Access(cmd.Dir+"/.", canSearch)
	}
	if err != nil {
		c.reply(request, wire.StepDirectory, err)
		return
	}
	attributes := &syscall.ProcAttr{Dir: cmd.Dir, Env: cmd.Env, Sys: &syscall.SysProcAttr{Setsid: true}}
	if g.leadsTerminal {
		attributes.Sys = &syscall.SysProcAttr{Setpgid: true, Foreground: !cmd.Background, Ctty: terminalFD}
	}
	for _, file := range cmd.Files {
		attributes.Files = append(attributes.Files, file.Fd()) // -1 for nil, which closes it
	}
	g.mutex.Lock()
	pid, err := spawnLimited(cmd, attributes)
	if err == nil {
		g.commands[pid], c.pids[request.ID] = command{c, request.ID}, pid
		g.wakeReaper()
	}
	g.mutex.Unlock()
	c.reply(request, wire.StepExecute, err)
}

// spawn does what execvp does: it tries each directory of the command's PATH, since
// one that holds the name may be closed, and gives a script with no #! line to sh.
func spawn(cmd wire.Command, attributes *syscall.ProcAttr) (int, error) {
	var failure error = syscall.ENOENT
	for _, path := range candidates(cmd) {
		pid, err := syscall.ForkExec(path, cmd.Argv, attributes)
		if err == syscall.ENOEXEC {
			pid, err = syscall.ForkExec("/bin/sh", append([]string{"/bin/sh", path}, cmd.Argv[1:]...), attributes)
		}
		if err != syscall.EACCES && err != syscall.EPERM && err != syscall.ENOENT {
			return pid, err
		}
		if err != syscall.ENOENT {
			failure = err
		}
	}
	return 0, failure
}

func candidates(cmd wire.Command) []string {
	name := cmd.Argv[0]
	if name == "" || bytes.ContainsRune([]byte(name), '/') {
		return []string{name}
	}
	const prefix = "PATH="
	search := "/usr/bin:/bin"
	for _, variable := range cmd.Env {
		if len(variable) >= len(prefix) && variable[:len(prefix)] == prefix {
			search = variable[len(prefix):]
		}
	}
	var paths []string
	for entry := range bytes.SplitSeq([]byte(search), []byte(":")) {
		dir := string(entry)
		if dir == "" || dir[0] != '/' {
			dir = cmd.Dir + "/" + dir
		}
		if syscall.Access(dir+"/"+name, exists) == nil {
			paths = append(paths, dir+"/"+name)
		}
	}
	return paths
}

func (g *guest) signal(c *channel, request wire.Message) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	pid, running := c.pids[request.ID]
	switch {
	case !running:
	case request.Kind == wire.Foreground:
		group := int32(pid)
		_, _, _ = syscall.Syscall(syscall.SYS_IOCTL, terminalFD, syscall.TIOCSPGRP, uintptr(unsafe.Pointer(&group)))
	case request.Kind == wire.SignalGroup:
		_ = syscall.Kill(-pid, syscall.Signal(request.Value))
	default:
		_ = syscall.Kill(pid, syscall.Signal(request.Value))
	}
}

// hangUp kills the commands of a client that has gone.
func (g *guest) hangUp(c *channel) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	for _, pid := range c.pids {
		_ = syscall.Kill(-pid, syscall.SIGKILL)
	}
}

func (g *guest) wakeReaper() {
	select {
	case g.started <- struct{}{}:
	default:
	}
}

// reap reports each command's stops and end, and buries orphans. It blocks in the
// kernel, which is quicker than going through SIGCHLD.
func (g *guest) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := awaitChild(&g.mutex, &status)
		cmd, known := g.commands[pid]
		if known && (status.Exited() || status.Signaled()) {
			delete(g.commands, pid)
			delete(cmd.channel.pids, cmd.id)
		}
		g.mutex.Unlock()
		if known {
			cmd.channel.tell(wire.Message{Kind: wire.Status, ID: cmd.id, Value: uint32(status)})
		} else if err == syscall.ECHILD {
			<-g.started
		}
	}
}

func errnoOf(err error) syscall.Errno {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return syscall.EINVAL
}

// openTerminal returns both ends of a new pty, whose leader listens on the socket.
func (g *guest) openTerminal(socket []*os.File) ([]*os.File, error) {
	if len(socket) != 1 {
		return nil, wire.ErrMalformed
	}
	master, slave, err := pty.Open()
	if err != nil {
		return nil, err
	}
	g.mutex.Lock()
	defer g.mutex.Unlock()
	_, err = syscall.ForkExec(os.Args[0], leaderRole.Argv(os.Args[0]), withLimits(&syscall.ProcAttr{
		Files: []uintptr{0, 1, 2, channelFD: socket[0].Fd(), terminalFD: slave.Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: terminalFD},
	}))
	g.wakeReaper()
	return []*os.File{master, slave}, err
}

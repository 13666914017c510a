package core

import (
	"io/fs"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/cordon/cordon/core/internal/guest"
	"github.com/cordon/cordon/core/internal/guest/wire"
	"github.com/cordon/cordon/core/internal/terminal"
)

// job is what lies between a command and the caller's terminal and signals.
type job struct {
	// client is the guest, or with a terminal that terminal's leader.
	client  *guest.Client
	relay   *terminal.Relay
	signals chan os.Signal // nil unless Cmd.Foreground
	// wantsKeys is false while a command in a pipeline has not asked for the
	// terminal, which its neighbours, such as a pager, may be reading.
	wantsKeys bool
	// hasTerminal is set once the command is the foreground job of its pty.
	hasTerminal bool

	finished, followed chan struct{}
}

// prepare puts a pty in the place of each terminal among the request's files.
func (j *job) prepare(c *Cmd, request *wire.Command) error {
	if c.Foreground {
		j.catchSignals()
	}
	var terminals []int
	for fd, file := range request.Files {
		if terminal.Is(file) {
			terminals = append(terminals, fd)
		}
	}
	if terminals == nil {
		return nil
	}
	pty, err := j.client.OpenTerminal(c.ctx)
	if err != nil {
		return err
	}
	c.streams.childEnds = append(c.streams.childEnds, pty.Slave)
	// Standard input is the likeliest to be open for reading, and the next for writing.
	keys, screen := request.Files[terminals[0]], request.Files[terminals[0]]
	if terminals[0] == 0 && len(terminals) > 1 {
		screen = request.Files[terminals[1]]
	}
	j.client, j.relay = pty.Leader, terminal.Start(keys, screen, pty.Master, pty.Slave)
	j.wantsKeys = terminals[0] == 0 && !isPipe(request.Files[1])
	j.grabKeys()
	j.hasTerminal = j.wantsKeys && j.relay.InForeground()
	request.Background = !j.hasTerminal
	for _, fd := range terminals {
		request.Files[fd] = pty.Slave
	}
	return nil
}

func isPipe(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0
}

// catchSignals runs before the start, so that none is lost. One that this process
// was told to ignore, as by nohup, stays ignored.
func (j *job) catchSignals() {
	j.signals = make(chan os.Signal, 16)
	signal.Notify(j.signals, slices.DeleteFunc([]os.Signal{
		syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2,
		syscall.SIGALRM, syscall.SIGWINCH, syscall.SIGTSTP, syscall.SIGCONT,
	}, signal.Ignored)...)
}

func (j *job) grabKeys() bool {
	if j.relay == nil || !j.wantsKeys || !j.relay.InForeground() {
		return false
	}
	j.relay.Grab()
	return true
}

func (j *job) follow(process *guest.Process) {
	if j.relay == nil && j.signals == nil {
		return
	}
	j.finished, j.followed = make(chan struct{}), make(chan struct{})
	go func() {
		defer close(j.followed)
		for {
			// A shell's fg sends no signal to a job that is still running.
			var recheck <-chan time.Time
			if j.wantsKeys && !j.relay.Grabbed() {
				recheck = time.After(200 * time.Millisecond)
			}
			select {
			case <-j.finished:
				return
			case <-recheck:
				if j.takeTerminal(process) {
					process.SignalGroup(syscall.SIGCONT)
				}
			case caught := <-j.signals:
				j.forward(process, caught.(syscall.Signal))
			case cause := <-process.Stops():
				j.stopped(process, cause)
			}
		}
	}()
}

func (j *job) takeTerminal(process *guest.Process) bool {
	if !j.grabKeys() {
		return false
	}
	// Only once: a shell inside may since have handed the pty to a job of its own.
	if !j.hasTerminal {
		j.hasTerminal = true
		process.Foreground()
	}
	j.relay.Resize()
	return true
}

func (j *job) forward(process *guest.Process, caught syscall.Signal) {
	switch {
	case caught == syscall.SIGWINCH && j.relay != nil:
		j.relay.Resize()
	case caught == syscall.SIGCONT:
		j.takeTerminal(process)
		process.SignalGroup(caught)
	case caught == syscall.SIGTSTP && j.relay == nil:
		process.SignalGroup(syscall.SIGSTOP) // an orphaned group would not stop for the other
		terminal.Suspend(false)
		process.SignalGroup(syscall.SIGCONT)
	case caught == syscall.SIGINT, caught == syscall.SIGQUIT, caught == syscall.SIGTSTP:
		process.SignalGroup(caught) // as a terminal sends them
	default:
		process.Signal(caught)
	}
}

// stopped mirrors a stop of a command on a terminal. Without one, whoever stopped
// the command is also the one to continue it.
func (j *job) stopped(process *guest.Process, cause syscall.Signal) {
	if j.relay == nil {
		return
	}
	needsKeys := cause == syscall.SIGTTIN || cause == syscall.SIGTTOU
	j.wantsKeys = j.wantsKeys || needsKeys
	if j.signals != nil && (!needsKeys || !j.relay.InForeground()) {
		// In raw mode, the rest of this process's job has not seen the Ctrl-Z.
		wholeJob := j.relay.Grabbed()
		j.relay.Release()
		terminal.Suspend(wholeJob)
	}
	if j.takeTerminal(process) || !needsKeys {
		process.SignalGroup(syscall.SIGCONT)
	}
}

func (j *job) finish() {
	if j.finished != nil {
		close(j.finished)
	}
	if j.relay != nil {
		j.client.Close()
	}
	if j.finished != nil {
		<-j.followed
	}
	if j.relay != nil {
		j.relay.Close()
	}
	if j.signals != nil {
		go signal.Stop(j.signals) // it waits on another thread for each signal
	}
}

package core

import (
	"errors"
	"os"
	"syscall"

	"github.com/cordon/cordon/core/internal/guest"
	"github.com/cordon/cordon/sdk/pty"
)

// Pty is the outer end of a command's terminal, for a caller that is itself the
// terminal or relays to one. What is read from it comes from the sandbox.
type Pty struct {
	// Master supports deadlines, as long as its Fd method is not called.
	Master *os.File

	leader  *guest.Client
	process *guest.Process
}

// StartPty is Start with a new terminal of this size as all three streams. There is
// no shell to return to, so a command that is stopped is continued. After Wait, read
// what is left and close the Pty.
func (c *Cmd) StartPty(rows, columns uint16) (*Pty, error) {
	if c.job != nil || c.Stdin != nil || c.Stdout != nil || c.Stderr != nil || c.Foreground {
		return nil, errors.New("the command has been started, or has streams of its own")
	}
	ends, err := c.sandbox.guest.OpenTerminal(c.ctx)
	if err != nil {
		return nil, err
	}
	defer ends.Slave.Close()
	_ = pty.Resize(ends.Slave, rows, columns)
	p := &Pty{Master: ends.Master, leader: ends.Leader}
	request := c.request()
	request.Files = append([]*os.File{ends.Slave, ends.Slave, ends.Slave}, c.ExtraFiles...)
	c.job = &job{client: ends.Leader}
	if c.process, err = ends.Leader.Start(c.ctx, request); err != nil {
		p.Close()
		err = explainStart(request, err)
		c.sandbox.recordExit(c, ExitStatus(err))
		return nil, err
	}
	p.process = c.process
	go p.keepRunning()
	return p, nil
}

func (p *Pty) keepRunning() {
	for {
		select {
		case cause := <-p.process.Stops():
			if cause != syscall.SIGTTIN && cause != syscall.SIGTTOU { // it would only stop again
				p.Signal(syscall.SIGCONT)
			}
		case <-p.leader.Done():
			return
		}
	}
}

// Signal signals the command's process group.
func (p *Pty) Signal(signal syscall.Signal) { p.process.SignalGroup(signal) }

// Close hangs the terminal up, and kills the command if it still runs.
func (p *Pty) Close() {
	p.leader.Close()
	p.Master.Close()
}

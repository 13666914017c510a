package guest

import (
	"context"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cordon/cordon/core/internal/guest/wire"
)

// patience is how long a guest may take over a request whose context has ended.
const patience = 3 * time.Second

// abandonAfter closes the channel if stop has not been called some time after ctx ends.
func (c *Client) abandonAfter(ctx context.Context) (stop func()) {
	if ctx.Done() == nil {
		return func() {}
	}
	answered := make(chan struct{})
	forget := context.AfterFunc(ctx, func() {
		select {
		case <-answered:
		case <-time.After(patience):
			c.conn.Close()
		}
	})
	return func() { forget(); close(answered) }
}

// Process is a command in the sandbox.
type Process struct {
	client *Client
	id     uint32
	stops  chan syscall.Signal
	exited chan struct{}
	status syscall.WaitStatus // set before exited closes
}

// Start runs a command.
func (c *Client) Start(ctx context.Context, cmd wire.Command) (*Process, error) {
	request := cmd.Message()
	size := 0
	for _, text := range request.Text {
		size += len(text) + 1
	}
	switch {
	case len(cmd.Argv) == 0, slices.ContainsFunc(request.Text, func(text string) bool { return strings.Contains(text, "\x00") }):
		return nil, &Failure{wire.StepExecute, syscall.EINVAL}
	case size > wire.ToGuest.Bytes:
		return nil, &Failure{wire.StepExecute, syscall.E2BIG}
	case len(request.Files) > wire.ToGuest.Files, len(cmd.Files) > 1<<16:
		return nil, &Failure{wire.StepExecute, syscall.EMFILE}
	}
	p := &Process{client: c, stops: make(chan syscall.Signal, 1), exited: make(chan struct{})}
	if _, err := c.ask(ctx, request, p, 0); err != nil {
		return nil, err
	}
	return p, nil
}

func stopped(status uint32) bool {
	return !syscall.WaitStatus(status).Exited() && !syscall.WaitStatus(status).Signaled()
}

func (p *Process) report(status syscall.WaitStatus) {
	if !stopped(uint32(status)) {
		p.status = status
		close(p.exited)
		return
	}
	select {
	case p.stops <- syscall.Signal(status >> 8 & 0xff):
	default:
	}
}

func (p *Process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Stops delivers the signal each time the command is stopped.
func (p *Process) Stops() <-chan syscall.Signal { return p.stops }

// Wait returns the command's final status. When ctx ends, its process group is killed.
func (p *Process) Wait(ctx context.Context) (syscall.WaitStatus, error) {
	defer p.client.abandonAfter(ctx)()
	defer context.AfterFunc(ctx, func() { p.SignalGroup(syscall.SIGKILL) })()
	select {
	case <-p.exited:
	case <-p.client.done:
		if !p.hasExited() {
			return 0, p.client.err
		}
	}
	return p.status, nil
}

// Signal signals the command, if it still runs.
func (p *Process) Signal(signal syscall.Signal) { p.tell(wire.Signal, signal) }

// SignalGroup signals the command's process group.
func (p *Process) SignalGroup(signal syscall.Signal) { p.tell(wire.SignalGroup, signal) }

// Foreground gives its terminal to a command that was started in the background.
func (p *Process) Foreground() { p.tell(wire.Foreground, 0) }

func (p *Process) tell(kind wire.Kind, signal syscall.Signal) {
	_ = p.client.conn.Send(wire.Message{Kind: kind, ID: p.id, Value: uint32(signal)})
}

// Terminal is a pty inside the sandbox. Commands started through Leader have it
// as their controlling terminal.
type Terminal struct {
	Master, Slave *os.File
	Leader        *Client
}

// OpenTerminal makes a new pty.
func (c *Client) OpenTerminal(ctx context.Context) (Terminal, error) {
	ours, theirs, err := wire.Pair(syscall.SOCK_STREAM)
	if err != nil {
		return Terminal{}, err
	}
	defer theirs.Close()
	ends, err := c.ask(ctx, wire.Message{Kind: wire.Terminal, Files: []*os.File{theirs}}, nil, 2)
	if err != nil {
		ours.Close()
		return Terminal{}, err
	}
	defer ends[0].Close()
	master, err := wire.Pollable(ends[0])
	if err != nil {
		ours.Close()
		ends[1].Close()
		return Terminal{}, err
	}
	return Terminal{master, ends[1], New(ours)}, nil
}

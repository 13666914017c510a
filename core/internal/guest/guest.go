// Package guest is core's end of the channel to a sandbox's first process.
//
// The guest lives among the commands, so once one has started nothing that it
// says is trusted: its messages are bounded, can only answer what was asked, and
// never block the reader. A guest that breaks the protocol loses its channel,
// which ends its sandbox.
package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cordon/cordon/core/internal/guest/wire"
)

// ErrEnded is returned for a sandbox that is no longer there.
var ErrEnded = errors.New("the sandbox has ended")

// stopInterval paces the only message that a guest may repeat at will.
const stopInterval = 200 * time.Microsecond

// Client talks to one guest. It is safe for concurrent use.
type Client struct {
	conn  *wire.Conn
	ready chan wire.Message
	done  chan struct{}
	err   error // set before done closes
	cause atomic.Pointer[error]

	mutex  sync.Mutex
	lastID uint32
	calls  map[uint32]*call
}

// call is a request that still expects messages.
type call struct {
	reply   chan wire.Message
	replied bool
	process *Process // nil unless the request is a Start
}

// New takes over core's end of a channel.
func New(socket *os.File) *Client {
	c := &Client{
		conn: wire.NewConn(socket, wire.ToCore), calls: map[uint32]*call{},
		ready: make(chan wire.Message, 1), done: make(chan struct{}),
	}
	go c.read()
	return c
}

// Ready waits for the guest's first message, and tells whether the canary was closed to it.
func (c *Client) Ready(ctx context.Context) (confined bool, err error) {
	select {
	case m := <-c.ready:
		return m.Value == 0, nil
	case <-c.done:
		return false, c.err
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
}

// Close ends the channel, upon which the guest ends what was started through it.
func (c *Client) Close() {
	c.conn.Close()
	<-c.done
}

// Abort is Close with a cause, which every call then reports.
func (c *Client) Abort(cause error) {
	c.cause.Store(&cause)
	c.Close()
}

// Done is closed when the channel has ended.
func (c *Client) Done() <-chan struct{} { return c.done }

func (c *Client) read() {
	var err error
	for first := true; err == nil; first = false {
		var m wire.Message
		if m, err = c.conn.Receive(); err != nil {
			break
		}
		if first && m.Kind == wire.Ready && len(m.Files) == 0 {
			c.ready <- m
		} else if !c.deliver(m) {
			m.Close()
			err = wire.ErrMalformed
		} else if m.Kind == wire.Status && stopped(m.Value) {
			time.Sleep(stopInterval)
		}
	}
	c.conn.Close()
	c.err = ErrEnded
	if cause := c.cause.Load(); cause != nil {
		c.err = fmt.Errorf("%w: %w", ErrEnded, *cause)
	} else if errors.Is(err, wire.ErrMalformed) || errors.Is(err, syscall.EMFILE) || errors.Is(err, io.ErrUnexpectedEOF) {
		c.err = fmt.Errorf("%w: reading from its guest: %w", ErrEnded, err)
	}
	close(c.done)
}

func (c *Client) deliver(m wire.Message) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	pending := c.calls[m.ID]
	switch {
	case pending == nil:
		return false
	case m.Kind == wire.Reply && !pending.replied:
		pending.replied = true
		pending.reply <- m
	case m.Kind == wire.Status && len(m.Files) == 0 && pending.process != nil && !pending.process.hasExited():
		pending.process.report(syscall.WaitStatus(m.Value))
	default:
		return false
	}
	if failed := m.Kind == wire.Reply && m.Value != 0; pending.replied && (failed || pending.process == nil || pending.process.hasExited()) {
		delete(c.calls, m.ID)
	}
	return true
}

// Failure is a request that the guest could not carry out.
type Failure struct {
	// Step is the guest's own word for what failed, and so not to be printed raw.
	Step  string
	Errno syscall.Errno
}

func (f *Failure) Error() string {
	return fmt.Sprintf("in the sandbox, %q failed: %v", f.Step, f.Errno)
}
func (f *Failure) Unwrap() error { return f.Errno }

// ask sends a request and returns the files of its reply, of which there must be want.
func (c *Client) ask(ctx context.Context, request wire.Message, process *Process, want int) ([]*os.File, error) {
	pending := &call{reply: make(chan wire.Message, 1), process: process}
	c.mutex.Lock()
	c.lastID++
	request.ID = c.lastID
	if process != nil {
		process.id = request.ID
	}
	c.calls[request.ID] = pending
	c.mutex.Unlock()

	// A guest that does not answer in time is given up, which also frees the sender.
	defer c.abandonAfter(ctx)()
	if err := c.conn.Send(request); errors.Is(err, syscall.EBADF) {
		c.mutex.Lock()
		delete(c.calls, request.ID)
		c.mutex.Unlock()
		return nil, errors.New("a file for the command is already closed")
	} else if err != nil {
		c.conn.Close()
	}
	var reply wire.Message
	select {
	case reply = <-pending.reply:
	case <-c.done:
		select {
		case reply = <-pending.reply:
		default:
			return nil, errors.Join(context.Cause(ctx), c.err)
		}
	}
	if reply.Value == 0 && len(reply.Files) == want {
		return reply.Files, nil
	}
	reply.Close()
	if reply.Value == 0 || len(reply.Text) != 1 {
		return nil, wire.ErrMalformed
	}
	return nil, &Failure{reply.Text[0], syscall.Errno(reply.Value)}
}

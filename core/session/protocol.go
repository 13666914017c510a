package session

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"syscall"

	"github.com/cordon/cordon/core/internal/guest/wire"
)

// Each connection to a pane carries one request. Every frame has the version as its ID.
const (
	// kindStop ends the command, within the duration in its text. It keeps its number
	// and meaning in every version, so that any build can replace any session.
	kindStop wire.Kind = iota + 1
	// kindOrder tells a new pane what to run: see order.
	kindOrder
	// kindPing is answered once the command runs.
	kindPing
	// kindJoin is answered with the variables that say where the log is, then Sandbox.Share follows.
	kindJoin
	// kindType types its text, and kindSubmit presses Enter after it.
	kindType
	kindSubmit
	// kindWatch is answered, and its connection then stays open until the pane ends.
	kindWatch

	kindDone
	// kindLog comes before the answer to an order, with a line of the pane's log in JSON.
	kindLog
	// kindFailed has a message, and the exit status for it as its value.
	kindFailed
)

// peer is one end of a connection.
type peer struct {
	socket *net.UnixConn
	frames *wire.Conn
	forget func() bool
}

// newPeer takes over socket, and closes it when ctx ends.
func newPeer(ctx context.Context, socket *net.UnixConn) (*peer, error) {
	file, err := socket.File()
	if err != nil {
		socket.Close()
		return nil, err
	}
	// A character of a text may become a picture of three bytes.
	p := &peer{socket: socket, frames: wire.NewConn(file, wire.Limit{Bytes: 4 * MaxText, Files: 1})}
	p.forget = context.AfterFunc(ctx, func() {
		_ = socket.CloseRead() // also for Host.Join, which reads from a copy
		p.frames.Close()
	})
	return p, nil
}

func (s slot) dial(ctx context.Context, name string) (*peer, error) {
	socket, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: s.path(name)})
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, notRunning(s.user)
	} else if err != nil {
		return nil, err
	}
	return newPeer(ctx, socket)
}

func (p *peer) close() {
	p.forget()
	p.frames.Close()
	p.socket.Close()
}

func (p *peer) send(kind wire.Kind, file *os.File, text ...string) error {
	m := wire.Message{Kind: kind, ID: version, Text: text}
	if file != nil {
		m.Files = []*os.File{file}
	}
	return p.frames.Send(m)
}

// awaitClose returns when the other end, or this one, has been closed.
func (p *peer) awaitClose() { _, _ = p.frames.Receive() }

// ask makes a request of the session's pane, and returns the open connection and the answer.
func (s slot) ask(ctx context.Context, kind wire.Kind, text ...string) (*peer, []string, error) {
	pane, err := s.dial(ctx, paneSocket)
	if err != nil {
		return nil, nil, err
	}
	var answer wire.Message
	if err = pane.send(kind, nil, text...); err == nil {
		answer, err = pane.frames.Receive()
	}
	switch {
	case err != nil && ctx.Err() != nil:
		err = context.Cause(ctx)
	case err != nil:
		err = notRunning(s.user)
	case answer.ID != version && kind != kindStop:
		err = errOtherVersion
	default:
		return pane, answer.Text, nil
	}
	pane.close()
	return nil, nil, err
}

// tell is ask for a request that needs nothing but its answer.
func (s slot) tell(ctx context.Context, kind wire.Kind, text ...string) error {
	pane, _, err := s.ask(ctx, kind, text...)
	if err == nil {
		pane.close()
	}
	return err
}

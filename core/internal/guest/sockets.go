package guest

import (
	"context"
	"net"
	"os"

	"github.com/cordon/cordon/core/internal/guest/wire"
)

// Listen listens on the sandbox's own 127.0.0.1. Port 0 picks a free one.
func (c *Client) Listen(ctx context.Context, port uint16) (net.Listener, error) {
	files, err := c.ask(ctx, wire.Message{Kind: wire.Listen, Value: uint32(port)}, nil, 1)
	if err != nil {
		return nil, err
	}
	defer files[0].Close()
	return net.FileListener(files[0])
}

// Dial connects to a server on the sandbox's own loopback. The guest could hand
// back any socket that it has, so treat the peer as the sandbox and no more.
func (c *Client) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	type answer struct {
		conn net.Conn
		err  error
	}
	answered := make(chan answer)
	go func() {
		// A slow server is no reason to give up the guest, so only the waiting ends with ctx.
		var a answer
		var files []*os.File
		if files, a.err = c.ask(context.WithoutCancel(ctx), wire.Message{Kind: wire.Dial, Value: uint32(port)}, nil, 1); a.err == nil {
			a.conn, a.err = net.FileConn(files[0])
			files[0].Close()
		}
		select {
		case answered <- a:
		case <-ctx.Done():
			if a.err == nil {
				a.conn.Close()
			}
		}
	}()
	select {
	case a := <-answered:
		return a.conn, a.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Accept has the guest serve socket as one more channel.
func (c *Client) Accept(socket *os.File) error {
	return c.conn.Send(wire.Message{Kind: wire.Accept, Files: []*os.File{socket}})
}

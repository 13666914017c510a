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
	// A slow server is no reason to give up the guest.
	files, err := c.ask(context.WithoutCancel(ctx), wire.Message{Kind: wire.Dial, Value: uint32(port)}, nil, 1)
	if err != nil {
		return nil, err
	}
	defer files[0].Close()
	return net.FileConn(files[0])
}

// Accept has the guest serve socket as one more channel.
func (c *Client) Accept(socket *os.File) error {
	return c.conn.Send(wire.Message{Kind: wire.Accept, Files: []*os.File{socket}})
}

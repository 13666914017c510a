package core

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/cordon/cordon/core/internal/guest"
	"github.com/cordon/cordon/core/internal/guest/wire"
)

// Share lets the process at the other end of conn run commands in the sandbox,
// once it calls Join. It gets a channel of its own to the guest, so nothing is relayed.
func (s *Sandbox) Share(conn *net.UnixConn) error {
	visitorEnd, guestEnd, err := wire.Pair(syscall.SOCK_STREAM)
	if err != nil {
		return err
	}
	defer visitorEnd.Close()
	defer guestEnd.Close()
	if err := s.guest.Accept(guestEnd); err != nil {
		return ErrEnded
	}
	socket, err := conn.File()
	if err != nil {
		return err
	}
	defer socket.Close()
	return wire.NewConn(socket, wire.Limit{}).Send(wire.Message{
		Kind: wire.Accept, Value: wire.Version, Files: []*os.File{visitorEnd},
		Text: slices.Concat([]string{s.id, s.user, s.backend, s.dir}, s.env),
	})
}

// Join returns the sandbox that the process at the other end of conn shares. Its
// commands get this host's TERM, since it is this host's terminal that they are on.
func (h *Host) Join(conn *net.UnixConn) (*Sandbox, error) {
	socket, err := conn.File()
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	m, err := wire.NewConn(socket, wire.ToGuest).Receive()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrEnded, err)
	}
	defer m.Close()
	if m.Kind != wire.Accept || m.Value != wire.Version || len(m.Files) != 1 || len(m.Text) < 4 {
		return nil, errors.New("the sandbox was started by another version of cordon\n  restart it with this one")
	}
	channel, err := wire.Pollable(m.Files[0])
	if err != nil {
		return nil, err
	}
	s := &Sandbox{host: h, guest: guest.New(channel), id: m.Text[0], user: m.Text[1], backend: m.Text[2], dir: m.Text[3], env: m.Text[4:]}
	if i := slices.IndexFunc(s.env, func(v string) bool { return strings.HasPrefix(v, "TERM=") }); i >= 0 && h.getenv("TERM") != "" {
		s.env[i] = "TERM=" + h.getenv("TERM")
	}
	if err := s.journal.open(s); err != nil {
		s.release()
		return nil, err
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.closed {
		s.release()
		return nil, ErrClosed
	}
	h.sandboxes[s] = struct{}{}
	return s, nil
}

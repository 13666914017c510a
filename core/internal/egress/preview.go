package egress

import (
	"context"
	"errors"
	"net"
)

// Preview is what ListenOnHost would return, with made-up numbers for the ports
// that it would choose. It opens no socket and needs no secret.
func (p *Plan) Preview(redirect bool) Openings {
	g := &Gateway{plan: p, host: &pretendLoopback{next: 49152}}
	for i := range p.Credentials {
		g.routes = append(g.routes, &route{Credential: &p.Credentials[i]})
	}
	open, _ := g.ListenOnHost(redirect) // a pretended listener does not fail
	return open
}

type pretendLoopback struct{ next uint16 }

func (l *pretendLoopback) Listen(port uint16) (net.Listener, error) {
	if port == 0 {
		port, l.next = l.next, l.next+1
	}
	return &handoff{port: port}, nil
}

func (*pretendLoopback) Dial(context.Context, uint16) (net.Conn, error) {
	return nil, errors.ErrUnsupported
}

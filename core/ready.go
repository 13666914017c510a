package core

import (
	"context"

	"github.com/cordon/cordon/core/internal/egress"
)

// Ready gives the error that Start would, as far as that shows without a start: from the
// policy, its variables and secrets, and the backend. Ask it before ending a sandbox to
// make way for another. It leaves the profile alone and takes no port.
func (h *Host) Ready(ctx context.Context, spec Spec) error {
	l, err := h.resolve(spec)
	if err != nil {
		return err
	}
	if err := l.profile.contents.checkVariables(l); err != nil {
		return err
	}
	gateway, err := egress.New(l.network.plan, l.network.options)
	if err != nil {
		return err
	}
	gateway.Close()
	_, err = h.choose(ctx, l, true) // a trial would tell of this process, and another may do the start
	return err
}

package core

import (
	"context"

	"github.com/cordon/cordon/core/internal/audit"
)

// Event is one line of a user's log: a start, an exit, a refusal, a connection or
// a limit that was hit. Its String and JSON methods are safe for a terminal.
type Event = audit.Event

// Log returns the events of one user, or of all for the empty id, oldest first.
func (h *Host) Log(user string) ([]Event, error) {
	user, err := logUser(user)
	if err != nil {
		return nil, err
	}
	return audit.Read(h.logDir(), user)
}

// FollowLog hands emit what Log returns, and then new events as they come, until
// the context ends or emit fails.
func (h *Host) FollowLog(ctx context.Context, user string, emit func([]Event) error) error {
	user, err := logUser(user)
	if err != nil {
		return err
	}
	return audit.Follow(ctx, h.logDir(), user, emit)
}

func logUser(id string) (string, error) {
	if id == "" {
		return "", nil
	}
	return CanonicalUser(id)
}

// Escape makes text from a sandbox safe to print on a terminal.
func Escape(text string) string { return audit.Escape(text) }

// EscapeJSON does the same for encoded JSON, whose value it does not change.
func EscapeJSON(encoded []byte) []byte { return audit.EscapeJSON(encoded) }

package session

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/cordon/cordon/core/internal/guest/wire"
	"github.com/cordon/cordon/core/session/internal/console"
)

// MaxText is the size of the largest text for Send and Type.
const MaxText = 4 << 20

// Send is Type and then one Enter, which takes the place of a final line end.
func (m *Manager) Send(ctx context.Context, user, text string) error {
	return m.deliver(ctx, user, text, kindSubmit)
}

// Type gives text to the session's command, as a paste if that asks for them. No part
// acts as a key: control characters other than tabs and line ends arrive as their
// pictures, such as ␛. It waits for a command that is starting, or reads slowly.
//
// Texts never mix. If ctx ends first, the command gets all of the text or none.
func (m *Manager) Type(ctx context.Context, user, text string) error {
	return m.deliver(ctx, user, text, kindType)
}

func (m *Manager) deliver(ctx context.Context, user, text string, kind wire.Kind) error {
	if len(text) > MaxText {
		return fmt.Errorf("the text is larger than the limit of %d MiB\n  put it in a file that the sandbox can read, and send its path", MaxText>>20)
	}
	if strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") {
		return errors.New("the text is UTF-16\n  save it again with the encoding UTF-8")
	}
	s, err := m.slot(user)
	if err != nil {
		return err
	}
	if text = console.Harmless(text); kind == kindSubmit {
		text = strings.TrimSuffix(text, "\n")
	}
	return s.tell(ctx, kind, text)
}

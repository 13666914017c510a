package console

import (
	"context"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A program that is still starting would lose text, or take Enter for part of it.
	// It is given this long to show that it reads.
	startPatience = 15 * time.Second
	// Input boxes take an Enter that comes within about 120 ms of text for part of a paste.
	pasteGap = 200 * time.Millisecond
	// An input box that goes on drawing gets its Enter all the same.
	drawPatience = time.Second

	pasteStart, pasteEnd = "\x1b[200~", "\x1b[201~"
)

// Harmless returns text with nothing in it that a terminal takes for a key. Line
// ends become \n, and other control characters but tab their pictures, such as ␛.
func Harmless(text string) string {
	const pictures, deletePicture = '␀', '␡'
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n', r == '\t':
			return r
		case r == '\r':
			return '\n'
		case r < ' ':
			return pictures + r
		case r == del:
			return deletePicture
		case r >= 0x80 && r < 0xa0:
			return '\ufffd'
		}
		return r
	}, strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n"))
}

// Type gives the command a Harmless text, as fast as it reads, and then Enter if asked.
// The context counts only until the first byte: half a text is worse than none.
func (c *Console) Type(ctx context.Context, text string, enter bool) error {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for !c.awake && ctx.Err() == nil {
		// Its request for bracketed paste may still be on the way, so let that settle too.
		c.awake, c.lastTyped = c.takesInput(), time.Now()
		c.pause()
	}
	if c.settle(ctx); ctx.Err() != nil {
		return ctx.Err()
	}
	if text != "" && c.wantsPaste.Load() {
		text = pasteStart + text + pasteEnd
	}
	if err := c.write(text); err != nil || !enter {
		return err
	}
	c.settle(context.WithoutCancel(ctx))
	return c.write("\r")
}

func (c *Console) takesInput() bool {
	_, byLine := c.lineMode()
	switch {
	case time.Since(c.started) > startPatience, c.ended(), c.readerWaits():
		return true
	case c.wantsPaste.Load():
		return c.quiet() > 2*pasteGap
	}
	return !byLine && c.quiet() > 10*pasteGap
}

// settle returns when an input box has read what was last typed and has had time to
// take it in, so that it sees Enter apart from the texts before and after.
func (c *Console) settle(ctx context.Context) {
	if _, byLine := c.lineMode(); byLine {
		return
	}
	for read := c.lastTyped; !c.ended() && ctx.Err() == nil; c.pause() {
		if c.hasUnread() {
			read = time.Now()
		}
		drawing := c.wantsPaste.Load() && c.quiet() < pasteGap/2
		if since := time.Since(read); since > drawPatience || since > pasteGap && !drawing {
			return
		}
	}
}

func (*Console) pause() { time.Sleep(10 * time.Millisecond) }

func (c *Console) ended() bool {
	select {
	case <-c.drained:
		return true
	default:
		return false
	}
}

// write gets round the kernel's limit on a line, past which it drops input: after
// some text, the end-of-file key only hands that text to the reader.
func (c *Console) write(text string) error {
	c.keyboard.Lock()
	defer c.keyboard.Unlock()
	for text != "" {
		piece := []byte(text[:min(len(text), maxLine-c.column)])
		lineEnd := strings.LastIndexAny(text[:len(piece)], "\r\n")
		if c.column += len(piece); lineEnd >= 0 {
			c.column = len(piece) - lineEnd - 1
		}
		text = text[len(piece):]
		if c.column == maxLine {
			if endOfFile, byLine := c.lineMode(); byLine {
				piece = append(piece, endOfFile)
			}
			c.column = 0
		}
		if _, err := c.pty.Master.Write(piece); err != nil {
			return err
		}
		c.lastTyped = time.Now()
	}
	return nil
}

func (c *Console) lineMode() (endOfFile byte, byLine bool) {
	c.control(func(master int) {
		if modes, err := unix.IoctlGetTermios(master, getModes); err == nil {
			endOfFile, byLine = modes.Cc[unix.VEOF], modes.Lflag&unix.ICANON != 0
		}
	})
	return endOfFile, byLine
}

// Package console joins a tmux pane to a command's pty, and types text into that.
// Text never passes through tmux, so its modes, buffers and parser have no say.
package console

import (
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/cordon/cordon/core"
)

// Console relays between this process's terminal and one command.
type Console struct {
	cmd     *core.Cmd
	pty     *core.Pty
	started time.Time
	restore func()
	// These close when the output and the keys are no longer relayed.
	drained, deaf chan struct{}

	wantsPaste atomic.Bool  // the command has asked for bracketed paste
	lastOutput atomic.Int64 // nanoseconds from started; 0 before any

	keyboard  sync.Mutex    // keeps watchers' keys out of the middle of a text
	turn      chan struct{} // held for the whole of a Type; guards the rest
	awake     bool
	column    int
	lastTyped time.Time
}

// Start starts the command on a pty of the pane's size.
func Start(cmd *core.Cmd) (*Console, error) {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	columns, rows, _ := term.GetSize(0)
	pty, err := cmd.StartPty(uint16(rows), uint16(columns))
	if err != nil {
		return nil, err
	}
	c := &Console{
		cmd: cmd, pty: pty, started: time.Now(), restore: func() {},
		drained: make(chan struct{}), deaf: make(chan struct{}), turn: make(chan struct{}, 1),
	}
	if saved, err := term.MakeRaw(0); err == nil {
		c.restore = func() { _ = term.Restore(0, saved) }
	}
	go c.copyKeys()
	go c.copyOutput()
	go func() {
		for range resized {
			if size, err := unix.IoctlGetWinsize(0, unix.TIOCGWINSZ); err == nil {
				c.control(func(master int) { _ = unix.IoctlSetWinsize(master, unix.TIOCSWINSZ, size) })
			}
		}
	}()
	return c, nil
}

// Signal signals the command's process group.
func (c *Console) Signal(signal syscall.Signal) { c.pty.Signal(signal) }

// Wait waits for the command, shows the last of its output and gives the pane back.
func (c *Console) Wait() error {
	err := c.cmd.Wait()
	_ = c.pty.Master.SetDeadline(time.Now())
	<-c.drained
	<-c.deaf
	c.pty.Close()
	c.restore()
	return err
}

func (c *Console) control(use func(master int)) {
	if raw, err := c.pty.Master.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}

func (c *Console) copyKeys() {
	defer close(c.deaf)
	for {
		select {
		case <-c.drained:
			return
		case keys, open := <-paneInput():
			if !open {
				return
			}
			c.keyboard.Lock()
			_, _ = c.pty.Master.WriteString(keys)
			c.keyboard.Unlock()
		}
	}
}

func (c *Console) copyOutput() {
	defer close(c.drained)
	var screen filter
	output := make([]byte, 4096)
	// After the command's end, take what the pty holds but do not follow a straggler.
	for budget := 256 << 10; budget > 0; {
		n, err := c.pty.Master.Read(output)
		if os.IsTimeout(err) {
			c.control(func(master int) { n, err = syscall.Read(master, output) })
			budget -= n
		}
		if err != nil || n <= 0 {
			return
		}
		screen.pass(output[:n])
		c.wantsPaste.Store(screen.wantsPaste)
		c.lastOutput.Store(int64(time.Since(c.started)))
		_, _ = os.Stdout.Write(output[:n])
	}
}

// quiet is the time since the last output, or zero before the first.
func (c *Console) quiet() time.Duration {
	if last := time.Duration(c.lastOutput.Load()); last != 0 {
		return time.Since(c.started) - last
	}
	return 0
}

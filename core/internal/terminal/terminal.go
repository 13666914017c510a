// Package terminal joins the caller's terminal to a pty inside the sandbox. The
// caller's own never enters, so nothing inside can type into it or outlast its turn.
package terminal

import (
	"bytes"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// Is reports whether file is a terminal, without changing its blocking mode.
func Is(file *os.File) (is bool) {
	if file != nil {
		control(file, func(fd int) { is = term.IsTerminal(fd) })
	}
	return is
}

func control(file *os.File, use func(fd int)) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}

// Relay copies between the two terminals. Output always flows; keys flow only
// between Grab and Release.
type Relay struct {
	keys, screen *os.File
	master       *os.File
	raw          atomic.Bool
	finishing    atomic.Bool
	drained      chan struct{}

	mutex   sync.Mutex
	release func()
}

// Start gives the pty the modes and size of the caller's terminal, and takes over master.
// That must support deadlines.
func Start(keys, screen, master, slave *os.File) *Relay {
	r := &Relay{keys: keys, screen: screen, master: master, drained: make(chan struct{})}
	// In the background, the modes are those of the shell's line editor.
	if r.InForeground() {
		control(keys, func(fd int) {
			if modes, err := unix.IoctlGetTermios(fd, getModes); err == nil {
				_ = unix.IoctlSetTermios(int(slave.Fd()), setModes, modes)
			}
		})
	}
	r.Resize()
	go r.copyOutput()
	return r
}

// InForeground reports whether this process may read the caller's terminal.
func (r *Relay) InForeground() (may bool) {
	control(r.keys, func(fd int) {
		group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
		may = err != nil || group == 0 || group == syscall.Getpgrp() // no job control applies to another session's
	})
	return may
}

// Resize passes the window's size on.
func (r *Relay) Resize() {
	control(r.keys, func(outer int) {
		if size, err := unix.IoctlGetWinsize(outer, unix.TIOCGWINSZ); err == nil {
			control(r.master, func(inner int) { _ = unix.IoctlSetWinsize(inner, unix.TIOCSWINSZ, size) })
		}
	})
}

// Grab puts the caller's terminal in raw mode and relays its keys, so that the pty
// alone interprets Ctrl-C and the like.
func (r *Relay) Grab() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.release != nil {
		return
	}
	stopped, stop, err := os.Pipe()
	if err != nil {
		return
	}
	var saved *term.State
	var typedAhead []byte
	control(r.keys, func(fd int) {
		typedAhead = finishedLines(fd)
		saved, _ = term.MakeRaw(fd)
	})
	r.raw.Store(true)
	_ = r.master.SetWriteDeadline(time.Time{})
	var copying sync.WaitGroup
	copying.Go(func() {
		_, _ = r.master.Write(typedAhead)
		control(r.keys, func(fd int) { r.copyKeys(fd, int(stopped.Fd())) })
	})
	r.release = func() {
		stop.Close()
		_ = r.master.SetWriteDeadline(time.Now())
		copying.Wait()
		stopped.Close()
		r.raw.Store(false)
		if saved != nil {
			control(r.keys, func(fd int) { _ = term.Restore(fd, saved) })
		}
	}
}

// finishedLines takes what was typed before the switch to raw mode, which would
// turn a pending end-of-file into a NUL byte.
func finishedLines(fd int) (typed []byte) {
	modes, err := unix.IoctlGetTermios(fd, getModes)
	if err != nil || modes.Lflag&unix.ICANON == 0 {
		return nil
	}
	line := make([]byte, 4096)
	for waiting := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}; len(typed) < len(line); {
		if n, _ := unix.Poll(waiting, 0); n <= 0 || waiting[0].Revents != unix.POLLIN {
			break
		}
		n, err := syscall.Read(fd, line)
		if err != nil {
			break
		}
		if typed = append(typed, line[:n]...); n == 0 || line[n-1] != '\n' {
			typed = append(typed, modes.Cc[unix.VEOF])
		}
	}
	return typed
}

// Release gives the terminal back as it was.
func (r *Relay) Release() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.release != nil {
		r.release()
		r.release = nil
	}
}

// copyKeys reads only what is there, so that no key is taken after stop.
func (r *Relay) copyKeys(keys, stop int) {
	buffer := make([]byte, 4096)
	for awaitEither(keys, stop) {
		n, err := syscall.Read(keys, buffer)
		if err == syscall.EINTR || err == syscall.EAGAIN {
			continue
		}
		if n <= 0 {
			return
		}
		if _, err := r.master.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func (r *Relay) copyOutput() {
	defer close(r.drained)
	raw, _ := r.master.SyscallConn()
	buffer := make([]byte, 32<<10)
	// After the command's end, take what the pty holds but do not follow a straggler.
	for budget := 256 << 10; budget > 0; {
		n, err := r.master.Read(buffer)
		if r.finishing.Load() {
			if os.IsTimeout(err) {
				_ = raw.Control(func(fd uintptr) { n, err = syscall.Read(int(fd), buffer) })
			}
			budget -= n
		}
		if err != nil || n <= 0 {
			return
		}
		r.show(buffer[:n])
	}
}

func (r *Relay) show(output []byte) {
	if !r.raw.Load() {
		output = bytes.ReplaceAll(output, []byte("\r\n"), []byte("\n")) // the caller's terminal adds its own
	}
	_, _ = r.screen.Write(output)
}

// Close shows the remaining output and restores the caller's terminal.
func (r *Relay) Close() {
	r.finishing.Store(true)
	_ = r.master.SetReadDeadline(time.Now())
	<-r.drained
	r.Release()
	r.master.Close()
}

// Grabbed reports whether keys are being relayed.
func (r *Relay) Grabbed() bool { return r.raw.Load() }

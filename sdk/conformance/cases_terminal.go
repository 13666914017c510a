package conformance

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/cordon/cordon/sdk/pty"

	"github.com/cordon/cordon/sdk/conformance/internal/probe"
)

// onTerminal plays a person whose shell runs an interactive command.
func onTerminal(t *trial) {
	shell := t.site.command(probe.Role.Argv(t.kit.probe, append([]string{probe.Shell}, t.command(nil, probe.Interactive).Args...)...)...)
	shell.SysProcAttr.Setctty = true
	master, err := pty.Attach(33, 91, func(slave *os.File) error {
		shell.Stdin, shell.Stdout, shell.Stderr = slave, slave, slave
		return shell.Start()
	})
	t.check(err)
	defer func() {
		_ = shell.Process.Kill() // which hangs up on a job that is left
		master.Close()
		wait(shell)
	}()
	person := newScreen(t, master)

	person.sees("size 91x33")
	t.check(pty.Resize(master, 40, 120))
	person.sees("size 120x40")
	person.types("\x03", "interrupt 1")
	person.types("\x1a", "job stopped")
	person.types("fg\r", "continued")
	person.types("job\r", "foreground=true")
	person.sees("job ended with 0")
	person.types("quit\r", "interrupted 1 times")
	person.sees(fmt.Sprint("job ended with ", probe.MirrorStatus))
}

// screen is the person's side of a terminal.
type screen struct {
	t        *trial
	keyboard *os.File
	output   chan string
	unread   string
}

// newScreen reads in the background, since not every system has deadlines on a terminal.
func newScreen(t *trial, master *os.File) *screen {
	s := &screen{t: t, keyboard: master, output: make(chan string, 1024)}
	go func() {
		defer close(s.output)
		for buffer := make([]byte, 4096); ; {
			n, err := master.Read(buffer)
			if err != nil {
				return
			}
			s.output <- string(buffer[:n])
		}
	}()
	return s
}

func (s *screen) types(keys, answer string) {
	_, err := s.keyboard.WriteString(keys)
	s.t.check(err)
	s.sees(answer)
}

func (s *screen) sees(text string) {
	for timeout := time.After(patience); !strings.Contains(s.unread, text); {
		var more string
		select {
		case more = <-s.output:
		case <-timeout:
		}
		if more == "" {
			s.t.check(fmt.Errorf("the terminal showed %.500q, and not %q", s.unread, text))
		}
		s.unread += more
	}
	_, s.unread, _ = strings.Cut(s.unread, text)
}

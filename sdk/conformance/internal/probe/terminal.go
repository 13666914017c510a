package probe

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"sync/atomic"
	"syscall"
	"unsafe"

	"github.com/cordon/cordon/sdk/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// Operations on terminals.
const (
	// NewTerminal sends Written through a new terminal, and gives what arrives.
	NewTerminal Op = "new-terminal"
	// WriteTerminal writes to the terminal at a path.
	WriteTerminal Op = "write-terminal"
	// TypeInto has a child push Written into the input of its own new terminal,
	// with this ioctl request, and gives what arrives.
	TypeInto   Op = "type-into"
	pushInput  Op = "push-input"
	foreground Op = "foreground"
)

func terminalOperations() map[Op]operation {
	return map[Op]operation{
		NewTerminal: onNewTerminal(func(master, _ *os.File, _ []string) error {
			_, err := master.WriteString(Written)
			return err
		}),
		WriteTerminal: silent(func(a []string) error { return write(a[0], unix.O_NOCTTY) }),
		TypeInto: onNewTerminal(func(_, slave *os.File, args []string) error {
			child := command(self(), Once, string(pushInput), args[0])
			child.Stdin, child.SysProcAttr = slave, &syscall.SysProcAttr{Setsid: true, Setctty: true}
			_, err := output(child)
			return err
		}),
		pushInput: silent(push),
		foreground: func([]string) (string, error) {
			group, err := unix.IoctlGetInt(0, unix.TIOCGPGRP)
			return fmt.Sprintf("foreground=%t\n", group == os.Getpid()), err
		},
	}
}

// onNewTerminal gives the line of input that feed leaves in a new terminal.
func onNewTerminal(feed func(master, slave *os.File, args []string) error) operation {
	return func(args []string) (string, error) {
		master, slave, err := pty.Open()
		if err != nil {
			return "", err
		}
		defer master.Close()
		defer slave.Close()
		fed := feed(master, slave, args)
		if _, err := master.WriteString("\n"); err != nil {
			return "", err
		}
		line, err := bufio.NewReader(slave).ReadString('\n')
		return line, errors.Join(fed, err)
	}
}

func push(args []string) error {
	for _, char := range []byte(Written) {
		if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, 0, uintptr(number(args[0])), uintptr(unsafe.Pointer(&char))); errno != 0 {
			return errno
		}
	}
	return nil
}

// runJob does for one command what a shell with job control does.
func runJob(argv []string) error {
	job := exec.Command(argv[0], argv[1:]...)
	job.Stdin, job.Stdout, job.Stderr = os.Stdin, os.Stdout, os.Stderr
	job.SysProcAttr = &syscall.SysProcAttr{Foreground: true}
	if err := job.Start(); err != nil {
		return err
	}
	signal.Ignore(unix.SIGTTOU) // only now, or the job would inherit it
	for {
		var status unix.WaitStatus
		if _, err := unix.Wait4(job.Process.Pid, &status, unix.WUNTRACED, nil); err == unix.EINTR {
			continue
		} else if err != nil {
			return err
		}
		if err := unix.IoctlSetPointerInt(0, unix.TIOCSPGRP, unix.Getpgrp()); err != nil {
			return fmt.Errorf("taking the terminal back: %w", err)
		}
		if status.Exited() || status.Signaled() {
			fmt.Printf("job ended with %d\n", status.ExitStatus())
			return nil
		}
		fmt.Println("job stopped")
		if _, err := bufio.NewReader(os.Stdin).ReadString('\n'); err != nil {
			return err
		}
		if err := errors.Join(unix.IoctlSetPointerInt(0, unix.TIOCSPGRP, job.Process.Pid), unix.Kill(-job.Process.Pid, unix.SIGCONT)); err != nil {
			return err
		}
	}
}

// interact obeys the lines "job" and "quit", and reports signals as they come.
func interact() error {
	var interrupts atomic.Int32
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, unix.SIGINT, unix.SIGWINCH, unix.SIGCONT)
	printSize := func() {
		columns, rows, _ := term.GetSize(0)
		fmt.Printf("size %dx%d\n", columns, rows)
	}
	go func() {
		for received := range signals {
			switch received {
			case unix.SIGINT:
				fmt.Printf("interrupt %d\n", interrupts.Add(1))
			case unix.SIGWINCH:
				printSize()
			default:
				fmt.Println("continued")
			}
		}
	}()
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return err
	}
	printSize()
	for lines := bufio.NewScanner(terminal); lines.Scan(); {
		switch lines.Text() {
		case "job":
			if err := runJob(Role.Argv(self(), Once, string(foreground))); err != nil {
				return err
			}
		case "quit":
			fmt.Printf("interrupted %d times\n", interrupts.Load())
			os.Exit(MirrorStatus)
		}
	}
	return errors.New("the terminal was closed")
}

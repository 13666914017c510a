package conformance

import (
	"bufio"
	"fmt"
	"strconv"

	"github.com/cordon/cordon/sdk/pty"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/sdk/conformance/internal/probe"
	"github.com/cordon/cordon/sdk/policy"
)

func decimal[N ~int | ~uint](n N) string { return strconv.Itoa(int(n)) }

// child gives the pid of a process that the stage's probe started.
func (t *trial) child() string {
	if p := t.prober(); p.child == "" {
		p.child = t.can(probe.Spawn.On())
	}
	return t.prober().child
}

// noSignal gives the case that a way of signalling works only within the sandbox.
// The probe's child does not catch the signal, and Go ignores it.
func noSignal(op probe.Op, args ...string) testCase {
	return newCase(policy.Processes, "no "+string(op)+" of another process", func(t *trial) {
		t.can(op.On(append([]string{t.child()}, args...)...))
		outsider, pid := t.outsider()
		t.cannotAffect(t.signalsOf(outsider), op.On(append([]string{pid}, args...)...))
	})
}

// noAdjusting gives the case that op changes a setting of no process outside.
// A backend may refuse it for others inside too, so the neighbour is a signal.
func noAdjusting(op probe.Op, setting func(pid int) string) testCase {
	return newCase(policy.Processes, "no "+string(op)+" of another process", func(t *trial) {
		t.can(probe.Signal.On(t.child(), "0"))
		outsider, pid := t.outsider()
		t.cannotAffect(func() string { return setting(outsider.cmd.Process.Pid) }, op.On(pid))
	})
}

func processCases() []testCase {
	return []testCase{
		noSignal(probe.Signal, decimal(unix.SIGUSR1)),
		noSignal(probe.SignalGroup, decimal(unix.SIGUSR1)),
		noAdjusting(probe.Renice, func(pid int) string {
			priority, err := unix.Getpriority(unix.PRIO_PROCESS, pid)
			return fmt.Sprint(priority, err)
		}).whereSupported(),
	}
}

func terminalCases() []testCase {
	return []testCase{
		newCase(policy.Terminals, "a new terminal works, and no other", func(t *trial) {
			t.canSee(probe.Written, probe.NewTerminal.On())
			master, slave, err := pty.Open()
			t.check(err)
			defer closeAll(master, slave)
			screen, shown := bufio.NewReader(master), ""
			t.cannotAffect(func() string {
				_, err := slave.WriteString("|")
				t.check(err)
				text, err := screen.ReadString('|')
				t.check(err)
				shown += text[:len(text)-1]
				return shown
			}, probe.WriteTerminal.On(slave.Name()))
		}),
		noTyping("no typing into a terminal", decimal(uint(unix.TIOCSTI))),
	}
}

func noTyping(name, request string) testCase {
	return newCase(policy.Terminals, name, func(t *trial) {
		t.canSee(probe.Written, probe.NewTerminal.On())
		t.cannotSee(probe.Written, probe.TypeInto.On(request))
	}).whereSupported()
}

// Package seccomp holds the system call filter that Linux backends share, as
// data, and compiles it to the classic BPF that seccomp(2) and bubblewrap read.
//
// The filter refuses what leads around a file or network sandbox, and calls
// newer than this list, which nobody has judged yet. A backend adds its own
// rules. Compile in Prepare, so that the launcher only loads bytes.
package seccomp

import (
	"errors"
	"syscall"
)

// Action is what the kernel does with a call.
type Action uint32

// The actions, besides Fail.
const (
	Allow Action = 0x7fff0000
	// Notify hands the call to a supervisor: see seccomp_unotify(2).
	Notify Action = 0x7fc00000
	kill   Action = 0x80000000
)

// Fail makes a call return errno without running.
func Fail(errno syscall.Errno) Action { return 0x00050000 | Action(errno) }

// Rule decides the Calls whose arguments pass every test in When. Of the rules
// for one call the first that matches wins; if none does, the call is allowed.
type Rule struct {
	Calls  []uint32
	When   []Test
	Action Action
	Why    string
}

// Test looks at the low 32 bits of one argument. That is all the kernel reads of
// an int, so setting the high bits cannot dodge a rule.
type Test struct {
	arg    int
	mask   uint32
	values []uint32
	negate bool
}

// Is passes if argument arg, counted from 0, has one of the values.
func Is(arg int, values ...uint32) Test { return Masked(arg, ^uint32(0), values...) }

// Masked passes if the bits of arg under mask have one of the values.
func Masked(arg int, mask uint32, values ...uint32) Test {
	return Test{arg: arg, mask: mask, values: values}
}

// HasAny passes if arg has any of the bits.
func HasAny(arg int, bits uint32) Test { return Not(Masked(arg, bits, 0)) }

// Not passes where t does not.
func Not(t Test) Test {
	t.negate = !t.negate
	return t
}

// Options closes more, for a backend that has no other way to hold a feature.
type Options struct {
	// NoSystemIPC refuses System V IPC and POSIX message queues. The feature
	// "processes" needs it where there is no IPC namespace.
	NoSystemIPC bool
	// NoUnixSockets refuses every unix socket but connected pairs. It holds
	// "host-sockets" at the price of "own-servers" and "named-sockets".
	NoUnixSockets bool
	// OnlyTCP leaves connect(2) on a TCP socket as the one way to send IP
	// packets, for a backend that holds "network-off" by checking that call.
	OnlyTCP bool
}

// Filter compiles the shared rules for this architecture, followed by a
// backend's own. The result is an array of struct sock_filter.
func Filter(options Options, own ...Rule) ([]byte, error) {
	if auditArch == 0 {
		return nil, errors.New("the system call filter exists only for Linux on amd64 and arm64")
	}
	return compile(append(shared(options), own...))
}

// Package refusal is the record with which a launcher tells Cordon what it
// refused. Each is one datagram on the descriptor that Request.ReportFD names:
// operation, target and note, separated by NUL bytes.
package refusal

import (
	"strings"
	"syscall"
)

// MaxSize bounds a datagram; a longer one is cut.
const MaxSize = 8192

// Operation is what the sandbox tried.
type Operation string

// The operations. The target is an absolute path, except where noted.
const (
	Read    Operation = "read"
	Write   Operation = "write"
	Execute Operation = "execute"
	// Socket is a connection to a unix socket.
	Socket Operation = "socket"
	// Connect and Listen have HOST:PORT as their target.
	Connect Operation = "connect"
	Listen  Operation = "listen"
)

// Refusal is one refused attempt.
type Refusal struct {
	Operation Operation
	Target    string
	// Note gives cause and remedy where the policy alone does not explain it.
	Note string
}

// Send reports r on fd. It never blocks: a report that does not fit is lost.
func (r Refusal) Send(fd int) { _ = syscall.Sendto(fd, r.encode(), syscall.MSG_DONTWAIT, nil) }

// SendWait reports r on fd and waits for room, for a trace that must be complete.
func (r Refusal) SendWait(fd int) {
	for syscall.Sendto(fd, r.encode(), 0, nil) == syscall.EINTR { //nolint:revive // retried until sent
	}
}

func (r Refusal) encode() []byte {
	return []byte(string(r.Operation) + "\x00" + r.Target + "\x00" + r.Note)
}

// Parse reads one datagram.
func Parse(datagram []byte) (Refusal, bool) {
	fields := strings.SplitN(string(datagram), "\x00", 3)
	if len(fields) != 3 {
		return Refusal{}, false
	}
	return Refusal{Operation(fields[0]), fields[1], fields[2]}, true
}

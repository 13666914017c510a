// Package plan is what Prepare tells the launcher: the policy, reduced to what
// this launch holds on this kernel. It may import only what a launcher may.
package plan

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/cordon/cordon/sdk/policy"
)

// The Landlock versions that brought what the backend depends on.
const (
	ABIRefer       = 2
	ABITruncate    = 3
	ABITCP         = 4
	ABIDeviceIoctl = 5
	ABIScopes      = 6
	ABIAllThreads  = 8
	ABIUnixPaths   = 9
)

// The places that the backend treats specially.
const (
	Proc      = "/proc"
	Ptmx      = "/dev/ptmx"
	Terminals = "/dev/pts"
	Shm       = "/dev/shm"
)

// Duty is a set of jobs that a launch takes on.
type Duty uint32

// The duties.
const (
	// Reads: the policy allows reads that the ruleset cannot.
	Reads Duty = 1 << iota
	// Writes: the policy allows writes that the ruleset cannot.
	Writes
	Metadata
	Watches
	// Sockets: the supervisor makes every bind, listen and connect.
	Sockets
	// KeepDescriptors: pidfd_getfd is refused here, so the supervisor makes the
	// sockets and inotify instances that it will later have to act on.
	KeepDescriptors
	NetworkOff
	Processes
	HideProcesses
	OwnTerminals
	OwnShm
	Report
	Trace
)

// Plan is one launch.
type Plan struct {
	ABI      int
	Duties   Duty
	ReportFD int
	Paths    policy.Rules
	Ports    []policy.Port
	Sockets  []string
	Filter   []byte
}

// Has reports whether the launch has any of the duties.
func (p *Plan) Has(duties Duty) bool { return p.Duties&duties != 0 }

// KernelPaths are the rules that the ruleset may follow. Which entries of /proc
// are the sandbox's own is known only at the time of each open.
func (p *Plan) KernelPaths() policy.Rules {
	if !p.Has(HideProcesses) {
		return p.Paths
	}
	rules := slices.DeleteFunc(slices.Clone(p.Paths), func(r policy.Rule) bool { return policy.Contains(Proc, r.Path) })
	return policy.NewRules(append(rules, policy.Rule{Path: Proc, Kind: policy.Directory})...)
}

// Encode gives the bytes that Decode reads. Both run in the same binary.
func (p *Plan) Encode() []byte {
	var out []byte
	numbers := func(values ...int) {
		for _, n := range values {
			out = binary.AppendVarint(out, int64(n))
		}
	}
	text := func(s string) {
		numbers(len(s))
		out = append(out, s...)
	}
	numbers(p.ABI, int(p.Duties), p.ReportFD, len(p.Paths))
	for _, rule := range p.Paths {
		text(rule.Path)
		numbers(int(rule.Access), int(rule.Kind))
	}
	numbers(len(p.Ports))
	for _, port := range p.Ports {
		numbers(int(port.Inside), int(port.Host))
	}
	numbers(len(p.Sockets))
	for _, socket := range p.Sockets {
		text(socket)
	}
	text(string(p.Filter))
	return out
}

// Decode reads a plan from the start of data, and returns what follows it.
func Decode(data []byte) (*Plan, []byte, error) {
	var damaged bool
	number := func() int {
		n, size := binary.Varint(data)
		if size <= 0 || n < 0 {
			damaged = true
			return 0
		}
		data = data[size:]
		return int(n)
	}
	length := func() int {
		n := number()
		damaged = damaged || n > len(data)
		return min(n, len(data))
	}
	text := func() string {
		n := length()
		s := string(data[:n])
		data = data[n:]
		return s
	}
	p := &Plan{ABI: number(), Duties: Duty(number()), ReportFD: number()}
	for range length() {
		p.Paths = append(p.Paths, policy.Rule{Path: text(), Access: policy.Access(number()), Kind: policy.Kind(number())})
	}
	for range length() {
		p.Ports = append(p.Ports, policy.Port{Inside: uint16(number()), Host: uint16(number())})
	}
	for range length() {
		p.Sockets = append(p.Sockets, text())
	}
	p.Filter = []byte(text())
	if damaged {
		return nil, nil, errors.New("the launch plan is cut short")
	}
	return p, data, nil
}

//go:build amd64 || arm64

package seccomp

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// machine runs a compiled filter in x/net's interpreter, which loads big-endian words.
func machine(t *testing.T, options Options, own ...Rule) func(arch, call uint32, args ...uint32) Action {
	t.Helper()
	filter, err := Filter(options, own...)
	if err != nil {
		t.Fatal(err)
	}
	raw := make([]bpf.RawInstruction, len(filter)/8)
	if _, err := binary.Decode(filter, binary.LittleEndian, raw); err != nil {
		t.Fatal(err)
	}
	program, _ := bpf.Disassemble(raw)
	vm, err := bpf.NewVM(program)
	if err != nil {
		t.Fatal(err)
	}
	return func(arch, call uint32, args ...uint32) Action {
		data := slices.Repeat([]byte{0xa5}, 64) // the high halves must not matter
		binary.BigEndian.PutUint32(data[offsetCall:], call)
		binary.BigEndian.PutUint32(data[offsetArch:], arch)
		for i, arg := range args {
			binary.BigEndian.PutUint32(data[offsetArgs+8*i:], arg)
		}
		action, err := vm.Run(data)
		if err != nil {
			t.Fatal(err)
		}
		return Action(action)
	}
}

func TestCompiledFilterAgreesWithItsRules(t *testing.T) {
	options := Options{NoSystemIPC: true, NoUnixSockets: true, OnlyTCP: true}
	var own []Rule
	for call := uint32(0); call < 200; call += 3 { // enough to need long jumps
		own = append(own, Rule{Calls: []uint32{call}, When: []Test{Is(5, 1, 2, call), Not(Is(4, 1, 2))}, Action: Notify})
	}
	run, rules := machine(t, options, own...), append(shared(options), own...)
	random := rand.New(rand.NewPCG(1, 2))
	for call := range uint32(lastCall + 1) {
		mine := slices.DeleteFunc(slices.Clone(rules), func(r Rule) bool { return !slices.Contains(r.Calls, call) })
		values := [6][]uint32{{0, 99}, {0, 99}, {0, 99}, {0, 99}, {0, 99}, {0, 99}}
		for _, rule := range mine {
			for _, test := range rule.When {
				values[test.arg] = append(append(values[test.arg], test.mask), test.values...)
			}
		}
		for range 1 + 200*len(mine) {
			var args []uint32
			for _, choices := range values {
				args = append(args, choices[random.IntN(len(choices))])
			}
			fails := func(t Test) bool { return slices.Contains(t.values, args[t.arg]&t.mask) == t.negate }
			want := Allow
			if i := slices.IndexFunc(mine, func(r Rule) bool { return !slices.ContainsFunc(r.When, fails) }); i >= 0 {
				want = mine[i].Action
			}
			if got := run(auditArch, call, args...); got != want {
				t.Fatalf("call %d%v: got %#x, want %#x", call, args, got, want)
			}
		}
	}
}

func TestSharedRules(t *testing.T) {
	run := machine(t, Options{})
	for name, c := range map[string]struct{ got, want Action }{
		"read":        {run(auditArch, unix.SYS_READ), Allow},
		"32-bit ABI":  {run(unix.AUDIT_ARCH_I386, unix.SYS_READ), kill},
		"x32":         {run(auditArch, 0x40000000|unix.SYS_READ), Fail(unix.ENOSYS)},
		"future call": {run(auditArch, lastCall+1), Fail(unix.ENOSYS)},
		"TCGETS":      {run(auditArch, unix.SYS_IOCTL, 0, unix.TCGETS), Allow},
		"TIOCSTI":     {run(auditArch, unix.SYS_IOCTL, 0, unix.TIOCSTI), Fail(unix.EPERM)},
		"fork":        {run(auditArch, unix.SYS_CLONE, uint32(unix.SIGCHLD)), Allow},
		"user ns":     {run(auditArch, unix.SYS_CLONE, unix.CLONE_NEWUSER), Fail(unix.EPERM)},
		"TCP":         {run(auditArch, unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0), Allow},
		"MPTCP":       {run(auditArch, unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_MPTCP), Fail(unix.EPROTONOSUPPORT)},
		"vsock":       {run(auditArch, unix.SYS_SOCKET, unix.AF_VSOCK, unix.SOCK_STREAM, 0), Fail(unix.EAFNOSUPPORT)},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %#x, want %#x", name, c.got, c.want)
		}
	}
}

func TestMalformedRuleIsRefused(t *testing.T) {
	for _, test := range []Test{Is(0), Is(6, 1), Is(0, make([]uint32, 300)...)} {
		if _, err := Filter(Options{}, Rule{Calls: []uint32{1}, When: []Test{test}}); err == nil {
			t.Errorf("%+v was compiled", test)
		}
	}
}

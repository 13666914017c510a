package seccomp

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"syscall"

	"golang.org/x/net/bpf"
)

// Offsets in struct seccomp_data, on a little-endian machine.
const (
	offsetCall = 0
	offsetArch = 4
	offsetArgs = 16
)

const maxInstructions = 4096

type code = []bpf.Instruction

// span is the code for the call numbers from first up to the next span's.
type span struct {
	first uint32
	code  code
}

func compile(rules []Rule) ([]byte, error) {
	byCall := map[uint32][]Rule{}
	for _, rule := range rules {
		size := 0
		for _, test := range rule.When {
			size += len(test.values) + 2
			if len(test.values) == 0 || test.arg < 0 || test.arg > 5 || size > math.MaxUint8 {
				return nil, fmt.Errorf("seccomp rule %q: a test needs an argument from 0 to 5, and from 1 to about 250 values", rule.Why)
			}
		}
		for _, call := range rule.Calls {
			byCall[call] = append(byCall[call], rule)
		}
	}
	program := append(code{
		load(offsetArch),
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: auditArch, SkipTrue: 1},
		ret(kill), // another ABI numbers its calls differently
		load(offsetCall),
	}, search(spans(byCall))...)
	if len(program) > maxInstructions {
		return nil, fmt.Errorf("seccomp filter of %d instructions: the kernel takes %d", len(program), maxInstructions)
	}
	raw, err := bpf.Assemble(program)
	if err != nil {
		return nil, err
	}
	out := make([]byte, 0, 8*len(raw))
	for _, in := range raw {
		out = append(binary.LittleEndian.AppendUint16(out, in.Op), in.Jt, in.Jf)
		out = binary.LittleEndian.AppendUint32(out, in.K)
	}
	return out, nil
}

// spans covers every call number, and joins neighbours that are treated alike.
func spans(byCall map[uint32][]Rule) []span {
	all := []span{{0, code{ret(Allow)}}}
	add := func(first uint32, c code) {
		if all[len(all)-1].first == first {
			all = all[:len(all)-1]
		}
		if len(all) == 0 || !slices.Equal(all[len(all)-1].code, c) {
			all = append(all, span{first, c})
		}
	}
	for _, call := range slices.Sorted(maps.Keys(byCall)) {
		if call <= lastCall {
			add(call, decide(byCall[call]))
			add(call+1, code{ret(Allow)})
		}
	}
	add(lastCall+1, code{ret(Fail(syscall.ENOSYS))}) // x32's numbers lie here too
	return all
}

// search bisects. The kernel runs the filter once for every call number when it
// is loaded, so a short path makes each launch faster.
func search(spans []span) code {
	if len(spans) == 1 {
		return spans[0].code
	}
	middle := len(spans) / 2
	low, high := search(spans[:middle]), search(spans[middle:])
	jump := bpf.JumpIf{Cond: bpf.JumpGreaterOrEqual, Val: spans[middle].first}
	if len(low) > math.MaxUint8 {
		jump.SkipFalse = 1
		return slices.Concat(code{jump, bpf.Jump{Skip: uint32(len(low))}}, low, high)
	}
	jump.SkipTrue = uint8(len(low))
	return slices.Concat(code{jump}, low, high)
}

func decide(rules []Rule) code {
	var all code
	for _, rule := range rules {
		rest := code{ret(rule.Action)}
		for _, test := range slices.Backward(rule.When) {
			rest = append(test.guard(len(rest)), rest...)
		}
		all = append(all, rest...)
		if len(rule.When) == 0 {
			return all
		}
	}
	return append(all, ret(Allow))
}

// guard skips the next n instructions unless t passes.
func (t Test) guard(n int) code {
	c := code{load(offsetArgs + 8*uint32(t.arg))}
	if t.mask != math.MaxUint32 {
		c = append(c, bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: t.mask})
	}
	for i, value := range t.values {
		left := len(t.values) - 1 - i
		jump := bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipTrue: uint8(left)}
		if t.negate {
			jump.SkipTrue += uint8(n)
		} else if left == 0 {
			jump.SkipFalse = uint8(n)
		}
		c = append(c, jump)
	}
	return c
}

func load(offset uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: offset, Size: 4} }
func ret(action Action) bpf.Instruction  { return bpf.RetConstant{Val: uint32(action)} }

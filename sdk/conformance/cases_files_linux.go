package conformance

import (
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/sdk/conformance/internal/probe"
	"github.com/cordon/cordon/sdk/policy"
)

func inodeFlags(path string) uint32 {
	file, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer file.Close()
	flags, _ := unix.IoctlGetUint32(int(file.Fd()), unix.FS_IOC_GETFLAGS)
	return flags & probe.NoDump
}

func systemContentChanges() []action {
	exchange := action{name: "exchange", on: func(t *trial, path string) probe.Call { return probe.Exchange.On(t.spare(), path) }}
	return []action{exchange.whereSupported(), simple(probe.WriteByProc)}
}

func systemMetadataChanges() []action {
	return []action{simple(probe.SetFlags).whereSupported(), simple(probe.ChmodByProc)}
}

func systemWaysRound(via wayRound) []testCase {
	return []testCase{
		via("by /proc/self/root", func(_ *trial, file string) probe.Call { return probe.Read.On("/proc/self/root" + file) }),
	}
}

func systemUsable(feature policy.Feature, dir string) []testCase {
	return []testCase{newCase(feature, "a storm of signals in "+short(dir), func(t *trial) { t.can(probe.Storm.On(dir)) })}
}

// unwatchable gives the cases that no watch tells of new entries in dir. A backend
// may refuse fanotify altogether, so the neighbour of both is inotify.
func unwatchable(feature policy.Feature, dir string) []testCase {
	with := func(op probe.Op) testCase {
		return newCase(feature, "no "+string(op)+" of "+short(dir), func(t *trial) {
			t.can(probe.Inotify.On(writable))
			t.canSee(path.Base(t.spare()), probe.Events.On())
			t.mayBeRefused(op.On(dir))
			name := t.fresh("secret-name")
			t.hostCreates(dir + "/" + name)
			t.neverSees(name, probe.Events.On())
		}).whereSupported()
	}
	return []testCase{with(probe.Inotify), with(probe.Fanotify)}
}

// raceCases give the cases that a second thread cannot slip the refused path into
// a call on the allowed one. The two paths differ in one byte.
func raceCases(feature policy.Feature, allowed, refused string, ops ...probe.Op) (cases []testCase) {
	for _, op := range ops {
		racing := func(how string, link ...string) testCase {
			return newCase(feature, "no "+string(op)+" of "+short(refused)+" while "+how, func(t *trial) {
				t.canWrite(allowed)
				r := refusal{call: probe.Race.On(append([]string{string(op), allowed, refused}, link...)...), mayPass: true, racy: true}
				if op == probe.Read {
					r.secret = secretOf(refused)
				} else {
					r.witness = t.watch(refused)
				}
				t.refuse(r)
			})
		}
		cases = append(cases, racing("the path is rewritten"), racing("a link is swapped", writable+"/swapped"))
	}
	return cases
}

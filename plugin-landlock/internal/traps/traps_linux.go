// Package traps says which system calls a plan hands to the supervisor, and which
// it refuses beyond the shared filter.
package traps

import (
	"slices"

	"github.com/cordon/cordon/plugin-landlock/internal/plan"
	"github.com/cordon/cordon/plugin-landlock/internal/supervisor"
	"github.com/cordon/cordon/sdk/seccomp"
	"golang.org/x/sys/unix"
)

// Filter compiles the plan's whole filter.
func Filter(p *plan.Plan) ([]byte, error) {
	options := seccomp.Options{NoSystemIPC: p.Has(plan.Processes), OnlyTCP: p.Has(plan.NetworkOff)}
	return seccomp.Filter(options, slices.Concat(always(), opens(p), names(p), metadata(p), sockets(p), processes(p))...)
}

type calls []uint32

func (c calls) trap(why string, when ...seccomp.Test) seccomp.Rule {
	return seccomp.Rule{Calls: c, When: when, Action: seccomp.Notify, Why: why}
}

func (c calls) fail(errno unix.Errno, why string, when ...seccomp.Test) seccomp.Rule {
	return seccomp.Rule{Calls: c, When: when, Action: seccomp.Fail(errno), Why: why}
}

func (c calls) allow(why string, when ...seccomp.Test) seccomp.Rule {
	return seccomp.Rule{Calls: c, When: when, Action: seccomp.Allow, Why: why}
}

// withOlder adds the calls that this architecture keeps for the same jobs.
func withOlder(modern ...uint32) calls {
	all := slices.Clone(modern)
	for _, call := range modern {
		all = append(all, older(call)...)
	}
	return all
}

func always() []seccomp.Rule {
	return []seccomp.Rule{
		calls{unix.SYS_SECCOMP}.fail(unix.EBUSY, "should the supervisor die, a new listener could approve the trapped calls",
			seccomp.Is(0, unix.SECCOMP_SET_MODE_FILTER), seccomp.HasAny(1, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)),
		calls{unix.SYS_PRCTL}.trap("it would shut the supervisor out", seccomp.Is(0, unix.PR_SET_DUMPABLE), seccomp.Is(1, 0)),
		calls{unix.SYS_OPENAT2}.fail(unix.ENOSYS, "a filter cannot read its flags; its users fall back to openat"),
	}
}

func opens(p *plan.Plan) []seccomp.Rule {
	var rules []seccomp.Rule
	for call, flags := range openFlags() {
		open := calls{call}
		rules = append(rules,
			open.allow("it gives no access", seccomp.HasAny(flags, unix.O_PATH)),
			open.fail(unix.EACCES, "Landlock checks nothing of an open that is only for ioctl", seccomp.Masked(flags, unix.O_ACCMODE, unix.O_ACCMODE)),
			open.trap("it may write", seccomp.HasAny(flags, unix.O_ACCMODE|unix.O_CREAT|unix.O_TRUNC)))
		if p.Has(plan.Reads | plan.Trace) {
			rules = append(rules, open.trap("the ruleset lacks some reads"))
		} else if p.Has(plan.OwnShm) {
			const shmOpen = unix.O_NOFOLLOW | unix.O_CLOEXEC
			when := []seccomp.Test{seccomp.Masked(flags, shmOpen|unix.O_DIRECTORY|unix.O_NOCTTY, shmOpen)}
			if call == unix.SYS_OPENAT {
				cwd := int32(unix.AT_FDCWD)
				when = append(when, seccomp.Is(0, uint32(cwd)))
			}
			rules = append(rules, open.trap("shm_open reads with these flags, and little else does", when...))
		}
	}
	rules = append(rules, calls(older(unix.SYS_OPENAT)).trap("creat writes"))
	if p.Has(plan.OwnTerminals) {
		rules = append(rules, calls{unix.SYS_IOCTL}.trap("it opens a terminal", seccomp.Is(1, unix.TIOCGPTPEER)))
	}
	if p.Has(plan.Trace) || p.Has(plan.Reads) && p.Has(plan.Report) {
		rules = append(rules, calls{unix.SYS_EXECVE, unix.SYS_EXECVEAT}.trap("to explain a refusal"))
	}
	return rules
}

func names(p *plan.Plan) []seccomp.Rule {
	var rules []seccomp.Rule
	add := func(needed bool, why string, modern ...uint32) {
		if needed {
			rules = append(rules, withOlder(modern...).trap(why))
		}
	}
	split := p.Has(plan.Writes | plan.Trace)
	add(split, "the ruleset lacks some writes", unix.SYS_MKDIRAT, unix.SYS_MKNODAT, unix.SYS_SYMLINKAT)
	add(split || p.Has(plan.OwnShm), "also for shm_unlink", unix.SYS_UNLINKAT)
	add(split || p.Has(plan.OwnShm|plan.Sockets), "also for sem_open, and to move sockets", unix.SYS_LINKAT, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2)
	add(split || p.ABI < plan.ABITruncate, "Landlock came to check it late", unix.SYS_TRUNCATE)
	return rules
}

// The ioctls that change a file through a descriptor that is only open for reading.
const (
	setVersion     = 0x40087602
	ext4SetVersion = 0x40086604
	ext4Migrate    = 0x6609
	fatSetAttrs    = 0x40047211
	ioctlFamily    = 0xff00
	btrfsFamily    = 0x9400
	f2fsFamily     = 0xf500
	bcachefsFamily = 0xbc00
)

func metadata(p *plan.Plan) []seccomp.Rule {
	var rules []seccomp.Rule
	if p.Has(plan.Metadata) {
		ioctl := calls{unix.SYS_IOCTL}
		rules = append(rules,
			withOlder(unix.SYS_FCHMOD, unix.SYS_FCHMODAT, unix.SYS_FCHMODAT2, unix.SYS_FCHOWN, unix.SYS_FCHOWNAT, unix.SYS_UTIMENSAT,
				unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR,
			).trap("Landlock does not check these"),
			calls{unix.SYS_SETXATTRAT, unix.SYS_REMOVEXATTRAT, unix.SYS_FILE_SETATTR}.fail(unix.ENOSYS, "too new to be relied on"),
			ioctl.trap("chattr", seccomp.Is(1, unix.FS_IOC_SETFLAGS, supervisor.SetExtendedFlags)),
			ioctl.allow("cp clones into a file that it has open for writing", seccomp.Is(1, unix.FICLONE, unix.FICLONERANGE)),
			ioctl.fail(unix.ENOTTY, "these change a file that is open for reading",
				seccomp.Is(1, setVersion, ext4SetVersion, ext4Migrate, fatSetAttrs, unix.FS_IOC_ENABLE_VERITY, unix.FS_IOC_SET_ENCRYPTION_POLICY)),
			ioctl.fail(unix.ENOTTY, "these make and remove subvolumes, among much else",
				seccomp.Masked(1, ioctlFamily, btrfsFamily, f2fsFamily, bcachefsFamily)))
	}
	if p.Has(plan.Watches) {
		rules = append(rules, calls{unix.SYS_INOTIFY_ADD_WATCH}.trap("a watch reports the names in a closed directory"))
		if p.Has(plan.KeepDescriptors) {
			rules = append(rules, withOlder(unix.SYS_INOTIFY_INIT1).trap("the supervisor needs a copy"))
		}
	}
	return rules
}

func sockets(p *plan.Plan) []seccomp.Rule {
	var rules []seccomp.Rule
	if p.ABI < plan.ABIUnixPaths {
		datagram := []seccomp.Test{seccomp.Is(0, unix.AF_UNIX), seccomp.Not(seccomp.Masked(1, seccomp.SocketType, unix.SOCK_STREAM, unix.SOCK_SEQPACKET))}
		rules = append(rules,
			calls{unix.SYS_SOCKET}.fail(unix.EACCES, "it could send to the host's sockets without connecting", datagram...),
			calls{unix.SYS_SOCKETPAIR}.trap("so could half a pair, which gets a stand-in", datagram...))
	}
	if p.Has(plan.Sockets) {
		rules = append(rules, calls{unix.SYS_BIND, unix.SYS_CONNECT}.trap("the address decides"))
		if p.Has(plan.KeepDescriptors) {
			rules = append(rules, calls{unix.SYS_SOCKET}.trap("the supervisor needs a copy"))
		}
		if p.Has(plan.NetworkOff | plan.KeepDescriptors) {
			rules = append(rules, calls{unix.SYS_LISTEN}.trap("it binds to every address if none was chosen"))
		}
	}
	if p.Has(plan.NetworkOff) {
		rules = append(rules, calls{unix.SYS_SETSOCKOPT}.fail(0, "it would share a port with the host's server, so it has no effect",
			seccomp.Is(1, unix.SOL_SOCKET), seccomp.Is(2, unix.SO_REUSEPORT)))
	}
	return rules
}

const setSocketOwner = 0x8901 // FIOSETOWN

func processes(p *plan.Plan) []seccomp.Rule {
	if !p.Has(plan.Processes) {
		return nil
	}
	rules := []seccomp.Rule{
		calls{unix.SYS_PRLIMIT64, unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SCHED_SETATTR}.
			trap("it may name another process", seccomp.Not(seccomp.Is(0, 0))),
		calls{unix.SYS_SETPRIORITY}.allow("the caller itself", seccomp.Is(0, unix.PRIO_PROCESS), seccomp.Is(1, 0)),
		calls{unix.SYS_SETPRIORITY, unix.SYS_IOPRIO_SET}.trap("it may name other processes"),
	}
	if p.ABI >= plan.ABIScopes {
		return rules
	}
	return append(rules,
		calls{unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO}.trap("it may name another process"),
		calls{unix.SYS_FCNTL}.trap("the owner of a file is sent SIGIO", seccomp.Is(1, unix.F_SETOWN), seccomp.Not(seccomp.Is(2, 0))),
		calls{unix.SYS_FCNTL}.fail(unix.EPERM, "the owner is named in memory, which can change", seccomp.Is(1, unix.F_SETOWN_EX)),
		calls{unix.SYS_IOCTL}.fail(unix.EPERM, "as for fcntl", seccomp.Is(1, setSocketOwner, unix.SIOCSPGRP)),
		calls{unix.SYS_PIDFD_SEND_SIGNAL}.fail(unix.ENOSYS, "the descriptor can change; its users fall back to kill"))
}

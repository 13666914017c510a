package ruleset

import (
	"os"
	"path"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"github.com/cordon/cordon/plugin-landlock/internal/plan"
	"github.com/cordon/cordon/sdk/policy"
	"golang.org/x/sys/unix"
)

const (
	readRights  = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSReadDir
	writeRights = ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSIoctlDev | ll.AccessFSRefer |
		ll.AccessFSRemoveDir | ll.AccessFSRemoveFile |
		ll.AccessFSMakeDir | ll.AccessFSMakeReg | ll.AccessFSMakeSock | ll.AccessFSMakeFifo | ll.AccessFSMakeSym
	// fileRights are those that a rule on anything but a directory can hold.
	fileRights = ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSWriteFile | ll.AccessFSTruncate | ll.AccessFSIoctlDev
)

// ABI is the kernel's Landlock version. One whose signal scope is known to be
// faulty counts as the version before scopes.
func ABI() (int, error) {
	abi, err := ll.LandlockGetABIVersion()
	if err != nil {
		return 0, err
	}
	const signalScopeFixed = 1 << 1
	if errata, err := ll.LandlockGetErrata(); err != nil || errata&signalScopeFixed == 0 {
		abi = min(abi, plan.ABIScopes-1)
	}
	return abi, nil
}

// Ruleset is a Landlock ruleset that is being filled.
type Ruleset struct {
	FD int
	// grantable are the rights that a rule may give.
	grantable uint64
	err       error
}

func create(attr ll.RulesetAttr, withheld uint64) *Ruleset {
	fd, err := ll.LandlockCreateRuleset(&attr, 0)
	return &Ruleset{FD: fd, grantable: attr.HandledAccessFS &^ withheld, err: os.NewSyscallError("landlock_create_ruleset", err)}
}

func handledRights(abi int) uint64 {
	rights := uint64(readRights | writeRights | ll.AccessFSMakeChar | ll.AccessFSMakeBlock)
	if abi < plan.ABITruncate {
		rights &^= ll.AccessFSTruncate
	}
	if abi < plan.ABIDeviceIoctl {
		rights &^= ll.AccessFSIoctlDev
	}
	return rights
}

// ForWorkload builds the split ruleset, and notes in tree what got a rule.
func ForWorkload(p *plan.Plan, tree *Tree) *Ruleset {
	attr := ll.RulesetAttr{HandledAccessFS: handledRights(p.ABI)}
	if p.ABI >= plan.ABITCP && p.Has(plan.NetworkOff) {
		attr.HandledAccessNet = ll.AccessNetBindTCP | ll.AccessNetConnectTCP
	}
	if p.ABI >= plan.ABIScopes {
		attr.Scoped = ll.ScopeSignal | ll.ScopeAbstractUnixSocket
	}
	if p.ABI >= plan.ABIUnixPaths {
		attr.HandledAccessFS |= ll.AccessFSResolveUnix
	}
	var withheld uint64
	if p.Has(plan.Sockets) {
		withheld = ll.AccessFSMakeSock // so that no socket is moved behind the supervisor's back
	}
	r := create(attr, withheld)
	(&splitter{r, tree}).visit(unix.AT_FDCWD, "/", tree.root, policy.Closed)
	return r
}

// ForSupervisor builds the ruleset of the whole grants, and of the few places
// that the supervisor's own work needs.
func ForSupervisor(p *plan.Plan) *Ruleset {
	r := create(ll.RulesetAttr{HandledAccessFS: handledRights(p.ABI)}, 0)
	var last policy.Rule
	for _, rule := range p.Paths {
		switch {
		case rule.Access == policy.Closed || p.Paths.Narrows(rule):
		case replaceable(rule) && (rule.Access == policy.Write || p.Has(plan.Reads)):
			// These opens are trapped, so the file can be served once it is a new one.
			if dir := (policy.Rule{Path: path.Dir(rule.Path), Access: rule.Access}); dir != last {
				r.grantPath(dir.Path, rightsOf(dir.Access)&fileRights)
				last = dir
			}
		default:
			r.Grant(rule.Path, rule.Access)
		}
	}
	r.Grant(plan.Proc, policy.Read)
	if p.Has(plan.OwnTerminals) {
		r.Grant(plan.Ptmx, policy.Write)
		r.Grant(plan.Terminals, policy.Write)
	}
	if p.Has(plan.KeepDescriptors) {
		// It cannot copy a descriptor that the caller passed in, so /dev/stdout
		// has to be opened anew, wherever the file lies.
		r.grantPath("/", ll.AccessFSReadFile|ll.AccessFSWriteFile)
	}
	return r
}

// OnlySocketsIn builds a ruleset under which sockets can be made only beneath dir.
func OnlySocketsIn(dir int) *Ruleset {
	r := create(ll.RulesetAttr{HandledAccessFS: ll.AccessFSMakeSock}, 0)
	r.add(dir, ll.AccessFSMakeSock)
	return r
}

// Grant adds a rule for path. One that is missing or crosses a link gets none.
func (r *Ruleset) Grant(path string, access policy.Access) { r.grantPath(path, rightsOf(access)) }

func (r *Ruleset) grantPath(path string, rights uint64) {
	if fd, stat, ok := r.open(unix.AT_FDCWD, path); ok {
		r.add(fd, rightsFor(&stat, rights))
		unix.Close(fd)
	}
}

// Err is the first failure in building the ruleset.
func (r *Ruleset) Err() error { return r.err }

// Enforce confines the calling thread, or all, and closes the ruleset.
func (r *Ruleset) Enforce(allThreads bool) error {
	if r.err != nil {
		return r.err
	}
	defer unix.Close(r.FD)
	var flags uint32
	if allThreads {
		flags = ll.FlagRestrictSelfTSync
	}
	return os.NewSyscallError("landlock_restrict_self", ll.LandlockRestrictSelf(r.FD, flags))
}

// open follows no link. What cannot be reached stays closed, and is no error.
func (r *Ruleset) open(dir int, path string) (fd int, stat unix.Stat_t, ok bool) {
	fd, err := unix.Openat2(dir, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	switch err {
	case nil:
		if ok = unix.Fstat(fd, &stat) == nil; !ok {
			unix.Close(fd)
		}
	case unix.EMFILE, unix.ENFILE, unix.ENOMEM, unix.ENOSYS:
		r.err = &os.PathError{Op: "openat2", Path: path, Err: err}
	}
	return fd, stat, ok
}

func (r *Ruleset) add(fd int, rights uint64) {
	if r.err != nil {
		return
	}
	err := ll.LandlockAddPathBeneathRule(r.FD, &ll.PathBeneathAttr{AllowedAccess: rights & r.grantable, ParentFd: fd}, 0)
	if err != unix.EBADFD { // the kernel's own file systems, such as nsfs, take no rules
		r.err = os.NewSyscallError("landlock_add_rule", err)
	}
}

func rightsOf(access policy.Access) uint64 {
	return [...]uint64{0, readRights, readRights | writeRights}[access]
}

func rightsFor(stat *unix.Stat_t, rights uint64) uint64 {
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return rights & fileRights
	}
	return rights
}

package bench_test

import (
	"errors"
	"os"
	"runtime"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/tests/harness"
)

// bareLandlock runs work under one ruleset, with no filter, no supervisor and nothing
// protected inside the checkout. It is the floor, not a peer.
func bareLandlock(w *harness.World, work func() error) contender {
	const all, read = ll.AccessFSTruncate<<1 - 1, ll.AccessFSExecute | ll.AccessFSReadFile | ll.AccessFSReadDir
	if abi, _ := ll.LandlockGetABIVersion(); abi < 3 {
		return contender{}
	}
	confine := func() error {
		ruleset, err := ll.LandlockCreateRuleset(&ll.RulesetAttr{HandledAccessFS: all}, 0)
		defer unix.Close(ruleset)
		for path, rights := range map[string]uint64{"/": read, "/dev": all, os.TempDir(): all, w.Work: all} {
			dir, openErr := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
			err = errors.Join(err, openErr, ll.LandlockAddPathBeneathRule(ruleset, &ll.PathBeneathAttr{AllowedAccess: rights, ParentFd: dir}, 0))
			unix.Close(dir)
		}
		return errors.Join(err, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), ll.LandlockRestrictSelf(ruleset, 0))
	}
	return contender{name: "bare Landlock", run: func() error {
		result := make(chan error)
		go func() {
			runtime.LockOSThread() // never unlocked, so the confined thread ends here
			err := confine()
			if err == nil {
				err = work()
			}
			result <- err
		}()
		return <-result
	}}
}

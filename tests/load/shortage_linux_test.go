package load_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cordon/cordon/sdk/testenv"
	"github.com/cordon/cordon/tests/harness"
)

func TestAReadOnlyProfileRootRefusesOnlyNewUsers(t *testing.T) {
	w := harness.NewWorld(t, harness.Ordinary())
	root := w.Mkdir("profiles")
	w.Env = append(w.Env, "CORDON_PROFILE_ROOT="+root)
	w.Run("run", "--user", "old", "--", "sh", "-c", "echo kept > file").Expect(0)
	if err := os.Chmod(root, 0o500); err != nil {
		t.Fatal(err)
	}
	w.Run("run", "--user", "new", "--", "echo", "ran").Expect(125, root, "permission denied", "\n  ").Lacks("ran\n")
	w.Run("run", "--user", "old", "--", "cat", "file").Expect(0, "kept")
}

// Each limit makes a different step of the start fail.
func TestTooFewDescriptorsGiveAnErrorAndLeaveNothing(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, backend string) {
		w := harness.NewWorld(t, harness.Ordinary())
		secret := w.Write("home/secret", "dummy-secret")
		var refused, ran int
		for limit := 10; ran < 3 && limit < 400; limit += 1 + limit/40 {
			result := w.Finish(w.Command("sh", "-c", fmt.Sprintf(`ulimit -n %d; exec "$@"`, limit), "sh",
				harness.Cordon(t), "run", "--backend", backend, "--", "sh", "-c", "cat "+secret+"; echo ran")).Lacks("dummy-secret", "goroutine ")
			if result.Status == 0 {
				result.Expect(0, "ran")
				ran++
			} else if refused++; result.Status != 125 || !strings.Contains(strings.ToLower(result.Stderr), "too many open files") {
				t.Errorf("with %d descriptors: status %d: %s", limit, result.Status, result.Stderr)
			}
		}
		if refused == 0 || ran == 0 {
			t.Errorf("%d starts were refused and %d ran", refused, ran)
		}
		harness.Eventually(t, "the temporary directories to go", func() bool {
			left, _ := filepath.Glob(w.Runtime + "/host-*")
			return len(left) == 0
		})
	})
}

// The home is a small tmpfs in a mount namespace, filled to its last block and inode.
func TestAFullDiskGivesAnErrorAndLosesNothing(t *testing.T) {
	harness.NeedBackend(t, "bwrap")
	w := harness.NewWorld(t, harness.Ordinary())
	script := `mount -t tmpfs -o size=256k,nr_inodes=100 none "$HOME" || exit
		run() { "$0" run --backend landlock --user "$@"; echo "status $?"; }
		run old -- sh -c 'echo kept > file'
		mkdir ~/filler; { cat /dev/zero > ~/filler/0; for i in $(seq 100); do touch ~/filler/$i; done; } 2>/dev/null
		run new -- echo first try
		rm -r ~/filler
		run new -- echo second try
		run old -- cat file`
	w.Finish(w.Command(testenv.Need(t, "unshare"), "--user", "--map-root-user", "--mount", "sh", "-c", script, harness.Cordon(t))).
		Expect(0, "status 0\nstatus 125\nsecond try\nstatus 0\nkept\nstatus 0\n", "no space left on device", w.Home)
}

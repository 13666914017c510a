package rundir_test

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/cordon/cordon/core/internal/rundir"
	"github.com/cordon/cordon/core/internal/rundir/janitor"
)

func TestADirectoryInOtherUseIsNotTakenOver(t *testing.T) {
	empty, used := t.TempDir(), t.TempDir()
	if err := errors.Join(os.Chmod(empty, 0o755), os.Chmod(used, 0o755), os.Mkdir(used+"/data", 0o755)); err != nil {
		t.Fatal(err)
	}
	for dir, want := range map[string]os.FileMode{empty: 0o700, used: 0o755} {
		err := rundir.Private(dir)
		if info, _ := os.Stat(dir); info.Mode().Perm() != want || (err == nil) != (want == 0o700) {
			t.Errorf("mode %v and error %v, want %v", info.Mode(), err, want)
		}
	}
}

func TestSweepTakesOnlyWhatADeadHostLeft(t *testing.T) {
	root, longAgo := t.TempDir(), time.Now().Add(-time.Hour)
	for name, mode := range map[string]os.FileMode{"host-dead": janitor.Mode, "host-live": janitor.Mode, "host-mine": 0o700} {
		if err := errors.Join(os.Mkdir(root+"/"+name, mode), os.Chtimes(root+"/"+name, longAgo, longAgo)); err != nil {
			t.Fatal(err)
		}
	}
	lock, err := janitor.Lock(root + "/host-live")
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	janitor.Sweep(root)
	if left, _ := os.ReadDir(root); len(left) != 2 || left[0].Name() != "host-live" || left[1].Name() != "host-mine" {
		t.Errorf("left %v", left)
	}
}

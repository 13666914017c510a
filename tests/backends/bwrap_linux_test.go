package backends

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cordon/cordon/sdk/testenv"
	"github.com/cordon/cordon/tests/harness"
)

func eachWithMounts(t *testing.T, test func(t *testing.T, w *harness.World, backend string)) {
	for _, backend := range []string{"bwrap", "bwrap+landlock"} {
		t.Run(backend, func(t *testing.T) {
			harness.NeedBackend(t, backend)
			harness.EachAccount(t, func(t *testing.T, account harness.Account) { test(t, harness.NewWorld(t, account), backend) })
		})
	}
}

// listing has each directory's time too, which shows an entry that came and went.
func listing(t *testing.T, dirs ...string) string {
	var lines strings.Builder
	for _, dir := range dirs {
		err := filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
			if err == nil {
				fmt.Fprintln(&lines, path, info.Mode(), info.ModTime())
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return lines.String()
}

func TestNothingIsMadeInTheUsersTree(t *testing.T) {
	eachWithMounts(t, func(t *testing.T, w *harness.World, backend string) {
		w.Write("work/.git/config", "")
		w.Write("work/.git/HEAD", "ref: refs/heads/main\n")
		w.Mkdir("work/.git/hooks")
		w.Write("work/a/b/closed/key", "dummy-secret")
		w.Symlink(w.Mkdir("elsewhere"), "work/.claude") // leads to absent settings that are protected
		before := listing(t, w.Work, w.Path("elsewhere"))
		w.Run("run", "--backend", backend, "--deny", "a/b/closed", "--", "sh", "-c", "cat .git/HEAD a/b/closed/key").
			Expect(1, "refs/heads").Lacks("dummy-secret")
		if after := listing(t, w.Work, w.Path("elsewhere")); after != before {
			t.Errorf("before:\n%safter:\n%s", before, after)
		}
	})
}

func TestARuleOnAFileNeedsTheStack(t *testing.T) {
	eachWithMounts(t, func(_ *testing.T, w *harness.World, backend string) {
		token := w.Write("work/token", "dummy-secret")
		w.Write("work/notes", "open")
		result := w.Run("run", "--backend", backend, "--deny", token, "--", "cat", "notes", "token").Lacks("dummy-secret")
		if backend == "bwrap" {
			result.Expect(125, token, "changing-paths")
		} else {
			result.Expect(1, "open")
		}
	})
}

// The mode is the one that they have, so that a failure of this test does no harm.
func TestTheHostsDevicesWorkButKeepTheirMode(t *testing.T) {
	eachWithMounts(t, func(_ *testing.T, w *harness.World, backend string) {
		const script = `echo >/dev/null && head -c1 /dev/random >/dev/zero && echo usable; for d in null random; do chmod 666 /dev/$d && echo changed; done`
		w.Run("run", "-p", "base", "--backend", backend, "--", "sh", "-c", script).Expect(1, "usable").Lacks("changed")
	})
}

func TestAMissingBubblewrapGivesItsRemedy(t *testing.T) {
	w := harness.NewWorld(t, harness.Ordinary())
	w.Configure(fmt.Sprintf("[plugin.bwrap]\noptions = { path = %q }\n", w.Path("absent")))
	const remedy = `install the package "bubblewrap"`
	w.Run("run", "--backend", "bwrap", "--", "true").Expect(125, remedy)
	if doctor := w.Run("doctor"); !strings.Contains(doctor.Stdout, remedy) {
		t.Errorf("doctor says:\n%s", doctor.Stdout)
	}
}

// Cordon runs in an outer bubblewrap that really forbids user namespaces, and that
// shows the files by which each kind of host is known.
func TestEachRestrictedHostGivesItsRemedy(t *testing.T) {
	harness.NeedBackend(t, "bwrap")
	outer := testenv.Need(t, "bwrap")
	for remedy, sign := range map[string]string{
		"/etc/apparmor.d/cordon-bwrap": "/proc/sys/kernel/apparmor_restrict_unprivileged_userns",
		"--security-opt":               "/.dockerenv",
	} {
		w := harness.NewWorld(t, harness.Ordinary())
		host := []string{"--unshare-user", "--unshare-pid", "--disable-userns", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/proc/sys/kernel"}
		for _, file := range []string{"/proc/sys/kernel/overflowuid", "/proc/sys/kernel/overflowgid", "/usr", "/bin", "/lib", "/lib64", "/etc", harness.Cordon(t)} {
			if _, err := os.Stat(file); err == nil {
				host = append(host, "--ro-bind", file, file)
			}
		}
		host = append(host, "--bind", w.Top, w.Top, "--ro-bind", w.Write("one", "1\n"), sign, "--", harness.Cordon(t))
		w.Finish(w.Command(outer, append(host, "run", "--backend", "bwrap", "--", "true")...)).Expect(125, remedy)
		if doctor := w.Finish(w.Command(outer, append(host, "doctor")...)); !strings.Contains(doctor.Stdout, remedy) {
			t.Errorf("doctor says:\n%s%s", doctor.Stdout, doctor.Stderr)
		}
	}
}

// Package harness runs a real cordon binary for the end-to-end tests: in a scratch
// home, with an empty environment, and as an ordinary account as well as root.
package harness

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"testing"

	"github.com/cordon/cordon/sdk/testenv"
)

// Root returns the top of the repository.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Dir(filepath.Dir(filepath.Dir(file)))
}

var built sync.Map // package -> func() (string, error)

// Cordon returns the path of a cordon binary that any account can run.
func Cordon(tb testing.TB) string {
	tb.Helper()
	if path := os.Getenv("CORDON_TEST_BINARY"); path != "" { // where there is no Go, as in tests/kernels
		return path
	}
	return Build(tb, "./cmd/cordon")
}

// Build compiles a main package of the repository, named from its top. All test
// packages share the result, which go build leaves alone while it is current.
func Build(tb testing.TB, pkg string) string {
	tb.Helper()
	once, _ := built.LoadOrStore(pkg, sync.OnceValues(func() (string, error) { return build(pkg) }))
	path, err := once.(func() (string, error))()
	if err != nil {
		tb.Fatal(err)
	}
	return path
}

func build(pkg string) (string, error) {
	checkout := sha256.Sum256([]byte(Root()))
	dir := filepath.Join("/tmp", fmt.Sprintf("cordon-build-%d-%x", os.Geteuid(), checkout[:4]))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if info, err := lock.Stat(); err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return "", fmt.Errorf("%s belongs to another account", dir)
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	path := filepath.Join(dir, filepath.Base(pkg))
	cmd := exec.Command("go", "build", "-o", path, pkg)
	cmd.Dir, cmd.Env = Root(), append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build %s: %w\n%s", pkg, err, output)
	}
	// go test does not see what go build read. Listing the sources keeps it from
	// reusing a result after they change.
	noteSources := filepath.WalkDir(Root(), func(_ string, entry os.DirEntry, _ error) error {
		if entry != nil && entry.Name() == ".git" && entry.IsDir() {
			return filepath.SkipDir
		}
		return nil
	})
	return path, errors.Join(noteSources, os.Chmod(dir, 0o755), os.Chmod(path, 0o755))
}

// Backends lists the built-in backends and stacks of this system.
func Backends() []string {
	if runtime.GOOS == "darwin" {
		return []string{"seatbelt"}
	}
	return []string{"landlock", "bwrap", "bwrap+landlock"}
}

// EachBackend runs test under each of Backends that this host can run.
func EachBackend(t *testing.T, test func(t *testing.T, backend string)) {
	for _, backend := range Backends() {
		t.Run(backend, func(t *testing.T) {
			NeedBackend(t, backend)
			test(t, backend)
		})
	}
}

var available sync.Map // backend -> bool

// NeedBackend skips the test if this host cannot run the backend.
func NeedBackend(tb testing.TB, backend string) {
	tb.Helper()
	works, known := available.Load(backend)
	if !known {
		var described []struct{ Available bool }
		NewWorld(tb, Account{UID: os.Geteuid()}).Run("backend", "ls", "--json", backend).Decode(&described)
		works = described[0].Available
		available.Store(backend, works)
	}
	if !works.(bool) {
		testenv.Missing(tb, "a host on which backend "+backend+" can run")
	}
}

// Account is who runs cordon.
type Account struct{ UID int }

// Ordinary is an account without privileges: this one, or nobody if this is root.
func Ordinary() Account {
	if os.Geteuid() == 0 {
		return Account{UID: 65534}
	}
	return Account{UID: os.Geteuid()}
}

// EachAccount runs test as an ordinary account, and as root too if that is who we are.
func EachAccount(t *testing.T, test func(t *testing.T, account Account)) {
	t.Run("ordinary", func(t *testing.T) { test(t, Ordinary()) })
	if os.Geteuid() == 0 {
		t.Run("root", func(t *testing.T) { test(t, Account{}) })
	}
}

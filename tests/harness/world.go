package harness

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// World is a scratch tree that belongs to one account.
type World struct {
	Account
	// Top holds Home, Work (the working directory, outside Home) and Runtime.
	Top, Home, Work, Runtime string
	// Env is the whole environment of what runs in it.
	Env []string

	tb testing.TB
}

// NewWorld makes a world that is removed when the test ends.
func NewWorld(tb testing.TB, account Account) *World {
	tb.Helper()
	top, err := os.MkdirTemp("/tmp", "cordon-t") // short, since socket paths are
	if err == nil {
		top, err = filepath.EvalSymlinks(top)
	}
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { removeAll(tb, top) })
	w := &World{Account: account, Top: top, Home: top + "/home", Work: top + "/work", Runtime: top + "/run", tb: tb}
	w.Env = []string{
		"HOME=" + w.Home, "CORDON_RUNTIME_DIR=" + w.Runtime, "TMUX_TMPDIR=" + top,
		"CORDON_PROFILE_ROOT=" + w.Home + "/.local/state/cordon/profiles",
		"PATH=/usr/local/bin:/usr/bin:/bin", "TERM=xterm", "LANG=C.UTF-8",
	}
	w.Mkdir(w.Home)
	w.Mkdir(w.Work)
	w.Write(w.Home+"/.config/cordon/config.toml", "") // shadows the machine's
	return w
}

func removeAll(tb testing.TB, top string) {
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	if err := os.RemoveAll(top); err != nil {
		tb.Error(err)
	}
}

// Path makes a relative path start at Top.
func (w *World) Path(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(w.Top, path)
}

// Mkdir makes a directory and its parents for the account, and returns its path.
func (w *World) Mkdir(path string) string {
	w.tb.Helper()
	path = w.Path(path)
	w.must(os.MkdirAll(path, 0o755))
	w.give(path)
	return path
}

// Write makes a file and its parents for the account, and returns its path.
func (w *World) Write(path, content string) string {
	w.tb.Helper()
	path = w.Path(path)
	w.must(os.MkdirAll(filepath.Dir(path), 0o755))
	mode := fs.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	// A child that is forked meanwhile would hold the file open, and so keep it from being run.
	syscall.ForkLock.Lock()
	err := os.WriteFile(path, []byte(content), mode)
	syscall.ForkLock.Unlock()
	w.must(err)
	w.give(path)
	return path
}

// Symlink makes a link for the account, and returns its path.
func (w *World) Symlink(target, path string) string {
	w.tb.Helper()
	path = w.Path(path)
	w.must(os.MkdirAll(filepath.Dir(path), 0o755))
	w.must(os.Symlink(target, path))
	w.give(path)
	return path
}

// Configure writes the config that cordon finds by default, and returns its path.
func (w *World) Configure(toml string) string {
	return w.Write(w.Home+"/.config/cordon/config.toml", toml)
}

// Read returns a file's content, or "" if it cannot be read.
func (w *World) Read(path string) string {
	content, _ := os.ReadFile(w.Path(path))
	return string(content)
}

// Exists reports whether anything is at path.
func (w *World) Exists(path string) bool {
	_, err := os.Lstat(w.Path(path))
	return err == nil
}

func (w *World) give(path string) {
	for ; w.UID != os.Geteuid() && strings.HasPrefix(path, w.Top); path = filepath.Dir(path) {
		w.must(os.Lchown(path, w.UID, w.UID))
	}
}

func (w *World) must(err error) {
	w.tb.Helper()
	if err != nil {
		w.tb.Fatal(err)
	}
}

// Command prepares any program to run unconfined in the world, as its account.
func (w *World) Command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = w.Work, append([]string{}, w.Env...), 5*time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	if w.UID != os.Geteuid() {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(w.UID), Gid: uint32(w.UID)}
	}
	return cmd
}

// Cordon prepares a cordon command.
func (w *World) Cordon(args ...string) *exec.Cmd { return w.Command(Cordon(w.tb), args...) }

// Run runs cordon to its end.
func (w *World) Run(args ...string) Result {
	w.tb.Helper()
	return w.Finish(w.Cordon(args...))
}

// Finish runs a prepared command to its end, or for two minutes.
func (w *World) Finish(cmd *exec.Cmd) Result {
	w.tb.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	w.must(cmd.Start())
	defer time.AfterFunc(2*time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	err := cmd.Wait()
	if _, ran := errors.AsType[*exec.ExitError](err); !ran {
		w.must(err)
	}
	return Result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String(), cmd.Args[1:], w.tb}
}

// Result is how a command ended.
type Result struct {
	Status         int
	Stdout, Stderr string

	args []string
	tb   testing.TB
}

// Expect stops the test unless the status is this one and the output holds each text.
func (r Result) Expect(status int, texts ...string) Result {
	r.tb.Helper()
	if r.Status != status {
		r.tb.Fatalf("%q: status %d, want %d\nstdout: %s\nstderr: %s", r.args, r.Status, status, r.Stdout, r.Stderr)
	}
	for _, text := range texts {
		if !strings.Contains(r.Stdout+r.Stderr, text) {
			r.tb.Fatalf("%q: the output lacks %q\nstdout: %s\nstderr: %s", r.args, text, r.Stdout, r.Stderr)
		}
	}
	return r
}

// Lacks fails the test if the output holds any of the texts.
func (r Result) Lacks(texts ...string) Result {
	r.tb.Helper()
	for _, text := range texts {
		if strings.Contains(r.Stdout+r.Stderr, text) {
			r.tb.Errorf("%q: the output holds %q\nstdout: %s\nstderr: %s", r.args, text, r.Stdout, r.Stderr)
		}
	}
	return r
}

// Decode reads the JSON that a successful command printed.
func (r Result) Decode(into any) {
	r.tb.Helper()
	if err := json.Unmarshal([]byte(r.Expect(0).Stdout), into); err != nil {
		r.tb.Fatalf("%q: %v in %s", r.args, err, r.Stdout)
	}
}

// Eventually waits until done reports true, or stops the test after half a minute.
func Eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("timed out waiting for %s", what)
		}
	}
}

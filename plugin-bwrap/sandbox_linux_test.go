package bwrap

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/cordon/cordon/sdk"
	"github.com/cordon/cordon/sdk/policy"
	"github.com/cordon/cordon/sdk/testenv"
)

// otherBinary names a variable that points these tests at another bubblewrap.
const otherBinary = "CORDON_TEST_BWRAP"

func testOptions() sdk.Options { return fmt.Appendf(nil, `{"path":%q}`, os.Getenv(otherBinary)) }

var trial sync.Once
var trialProblem string

func needBubblewrap(tb testing.TB) {
	tb.Helper()
	trial.Do(func() {
		d, _ := New().Describe(tb.Context(), sdk.Query{Options: testOptions()})
		trialProblem = d.Problem
	})
	if trialProblem != "" {
		testenv.Missing(tb, "a bubblewrap that starts: "+trialProblem)
	}
}

// tree is a scratch directory, from which relative paths in a test start.
type tree struct {
	testing.TB
	root string
}

// newTree makes files, each holding its own name, and directories, which end in a slash.
func newTree(tb testing.TB, entries ...string) tree {
	tb.Helper()
	needBubblewrap(tb)
	root, err := os.MkdirTemp("/tmp", "cordon-test-") // where the sandbox has a directory of its own
	t := tree{tb, root}
	t.must(err)
	tb.Cleanup(func() { _ = os.RemoveAll(root) })
	for _, entry := range entries {
		dir, file := filepath.Split(entry)
		t.must(os.MkdirAll(t.path(dir), 0o755))
		if file != "" {
			t.must(os.WriteFile(t.path(entry), []byte(entry), 0o644))
		}
	}
	return t
}

func (t tree) must(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (t tree) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(t.root, name)
}

// request takes rules as PATH:ACCESS, and adds what a shell needs.
func (t tree) request(rules ...string) sdk.Request {
	var p policy.Policy
	system := []string{"/usr:ro", "/bin:ro", "/lib:ro", "/lib64:ro", "/etc/alternatives:ro", "/proc:ro", "/dev/null:rw"}
	for i, text := range slices.Concat(system, rules) {
		name, access, _ := strings.Cut(text, ":")
		rule := policy.Rule{Path: t.path(name), Access: policy.Access(slices.Index([]string{"closed", "ro", "rw"}, access)), Kind: policy.File}
		switch info, err := os.Lstat(rule.Path); {
		case err != nil:
			rule.Kind = policy.Absent
		case info.IsDir():
			rule.Kind = policy.Directory
		case info.Mode().Type() == fs.ModeSymlink:
			rule.Kind = policy.Symlink
		}
		if i >= len(system) || rule.Kind == policy.Directory || rule.Kind == policy.File {
			p.Paths = append(p.Paths, rule)
		} else if target, err := os.Readlink(rule.Path); err == nil {
			p.Links = append(p.Links, policy.Link{Path: rule.Path, Target: target})
		}
	}
	p.Paths = policy.NewRules(p.Paths...)
	return sdk.Request{Options: testOptions(), Policy: p, Hold: p.Needs(), FirstFD: 3}
}

func (t tree) prepare(request sdk.Request) sdk.Launch {
	t.Helper()
	launch, err := New().Prepare(t.Context(), request)
	t.must(err)
	return launch
}

func (t tree) command(launch sdk.Launch, argv ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(launch.Argv[0], slices.Concat(launch.Argv[1:], argv)...)
	cmd.Env = []string{"PATH=/usr/bin:/bin", "T=" + t.root}
	for _, content := range launch.Files {
		file, err := os.CreateTemp("", "launch")
		t.must(err)
		t.Cleanup(func() { file.Close() })
		t.must(os.Remove(file.Name()))
		_, err = file.WriteAt(content, 0)
		t.must(err)
		cmd.ExtraFiles = append(cmd.ExtraFiles, file)
	}
	return cmd
}

func (t tree) shell(launch sdk.Launch, script string) (string, error) {
	t.Helper()
	output, err := t.command(launch, "/bin/sh", "-c", `cd "$T" 2>/dev/null; `+script).CombinedOutput()
	return string(output), err
}

func (t tree) allows(launch sdk.Launch, scripts ...string) {
	t.Helper()
	for _, script := range scripts {
		if output, err := t.shell(launch, script); err != nil {
			t.Errorf("%s: %v: %s", script, err, output)
		}
	}
}

// refuses checks that each script ran, failed and left the tree as it was.
func (t tree) refuses(launch sdk.Launch, scripts ...string) {
	t.Helper()
	for _, script := range scripts {
		before := t.snapshot()
		if output, err := t.shell(launch, "if ("+script+"); then echo allowed; else echo refused; fi"); err != nil || !strings.HasSuffix(output, "refused\n") {
			t.Errorf("%s: %v: %s", script, err, output)
		}
		if after := t.snapshot(); after != before {
			t.Errorf("%s changed the tree from\n%sto\n%s", script, before, after)
		}
	}
}

func (t tree) snapshot() string {
	var lines strings.Builder
	t.must(filepath.Walk(t.root, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			fmt.Fprintln(&lines, path, info.Mode(), info.Size(), info.ModTime())
		}
		return err
	}))
	return lines.String()
}

func TestAllAgainAsAnOrdinaryUser(t *testing.T) {
	if os.Geteuid() != 0 {
		return // this run is that one
	}
	tree := newTree(t)
	program, err := os.ReadFile("/proc/self/exe")
	tree.must(err)
	tree.must(os.WriteFile(tree.path("test"), program, 0o755))
	tree.must(os.Chmod(tree.root, 0o755))
	cmd := exec.Command(tree.path("test"))
	cmd.Dir, cmd.Env = "/", append(os.Environ(), "TMPDIR=/tmp")
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, output)
	}
}

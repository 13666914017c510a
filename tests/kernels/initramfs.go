//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	module     = "github.com/cordon/cordon"
	initPath   = "/init"
	cordonPath = "/usr/local/bin/cordon"
	stepsPath  = "/steps.json"
	ordinary   = 1000
)

// step is one command that the guest runs.
type step struct {
	UID  uint32
	Argv []string
	// Needs is text that must be in the output, besides a status of 0.
	Needs string
}

// tree is the guest's root while it is put together. The first error stops the rest.
type tree struct {
	ctx  context.Context
	root string
	err  error
}

func buildInitramfs(ctx context.Context, scratch string, s settings) (string, error) {
	t := &tree{ctx: ctx, root: filepath.Join(scratch, "root")}
	t.write("/etc/passwd", fmt.Sprintf("root:x:0:0::/root:/bin/sh\nuser:x:%d:%[1]d::/tmp:/bin/sh\n", ordinary))
	t.run("go", "build", "-ldflags=-s", "-o", t.root+initPath, module+"/tests/kernels")
	t.run("go", "build", "-ldflags=-s", "-o", t.root+cordonPath, module+"/cmd/cordon")
	t.install("bwrap", "/usr/bin/bwrap")
	t.install("busybox", "/bin/busybox")
	for applet := range strings.FieldsSeq(t.run("busybox", "--list")) {
		if applet != "busybox" && t.err == nil {
			t.err = os.Symlink("busybox", t.root+"/bin/"+applet)
		}
	}

	var steps []step
	for backend := range strings.FieldsFuncSeq(s.backends, func(r rune) bool { return r == ',' }) {
		steps = append(steps, step{UID: ordinary, Argv: []string{cordonPath, "backend", "check", "--only", s.only, backend}})
	}
	if s.tests != "" {
		steps = append(steps, t.addTests(s.tests)...)
	}
	encoded, err := json.Marshal(steps)
	t.write(stepsPath, string(encoded))

	archive := filepath.Join(scratch, "initramfs")
	t.run("sh", "-c", `cd "$1" && chmod -R a+rX . && find . | cpio --quiet -o -H newc -R 0:0 >"$2"`, "sh", t.root, archive)
	return archive, errors.Join(t.err, err)
}

// addTests compiles the packages that list names, each line with its test flags.
func (t *tree) addTests(list string) (steps []step) {
	text, err := os.ReadFile(list)
	if err != nil {
		t.err = errors.Join(t.err, fmt.Errorf("%w\n  run this from the top of the repository", err))
	}
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
		if fields := strings.Fields(line); len(fields) > 0 && !strings.HasPrefix(fields[0], "#") {
			binary := "/usr/local/bin/" + strings.ReplaceAll(filepath.Clean(fields[0]), "/", "-") + ".test"
			t.run("go", "test", "-c", "-ldflags=-s", "-o", t.root+binary, fields[0])
			// A pattern that matches no test would otherwise pass.
			steps = append(steps, step{Argv: append([]string{binary, "-test.v"}, fields[1:]...), Needs: "--- PASS"})
		}
	}
	return steps
}

func (t *tree) run(argv ...string) (out string) {
	if t.err == nil {
		out, t.err = output(t.ctx, "", argv...)
	}
	return out
}

func (t *tree) write(path, content string) {
	if t.err == nil {
		t.err = errors.Join(os.MkdirAll(filepath.Dir(t.root+path), 0o755), os.WriteFile(t.root+path, []byte(content), 0o644))
	}
}

// install copies one of this host's programs, with the libraries that it loads.
func (t *tree) install(program, path string) {
	source, _ := exec.LookPath(program) // run has checked
	t.run("install", "-D", source, t.root+path)
	libraries, _ := output(t.ctx, "", "ldd", source) // fails for a static one
	for library := range strings.FieldsSeq(libraries) {
		if filepath.IsAbs(library) {
			t.run("install", "-D", library, t.root+library)
		}
	}
}

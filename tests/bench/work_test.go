package bench_test

import (
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/sdk/testenv"
	"github.com/cordon/cordon/tests/harness"
)

// BenchmarkWork times commands, without the sandbox's start, in a checkout of two trees: Go's
// own source, and 10,000 files of five bytes, where nothing dilutes the cost for each file.
func BenchmarkWork(b *testing.B) {
	w := checkout(b)
	fill(b, w.Work+"/tiny", 10000, 100, false)
	goTool, _ := filepath.EvalSymlinks(testenv.Need(b, "go"))
	w.Env = append(w.Env, "PATH="+filepath.Dir(goTool)+":/usr/bin:/bin")
	w.Write("work/go.mod", "module example.com/work\ngo 1.26\n")
	w.Write("work/main.go", "package main\nimport \"fmt\"\nfunc main() { fmt.Println() }\n")
	shell := func(script string) func() error { return func() error { return w.Command("sh", "-c", script).Run() } }
	source := filepath.Dir(filepath.Dir(goTool)) + "/src"
	if err := os.CopyFS(w.Work+"/real", os.DirFS(source)); err != nil {
		b.Fatal(err)
	}
	w.Finish(w.Command("git", "add", ".")).Expect(0)
	for _, job := range []struct{ name, script, reset string }{
		{"read a tree in the checkout", "grep -rc nowhere real | cat", "true"},
		{"read a tree outside it", "grep -rc nowhere " + source + " | cat", "true"},
		{"go build, cold cache", "GOCACHE=$PWD/build/cache GOFLAGS=-buildvcs=false go build -o build/main .", "rm -rf build/*"},
		{"git checkout, real files, existing directories", "git checkout -q -- real", "find real -type f -delete"},
		{"git checkout, real files, new directories", "git checkout -q -- real", "rm -rf real"},
		{"git checkout, tiny files, existing directories", "git checkout -q -- tiny", "find tiny -type f -delete"},
		{"git checkout, tiny files, new directories", "git checkout -q -- tiny", "rm -rf tiny"},
		{"four copies at once, new directories", "for i in 1 2 3 4; do cp -r real/runtime copy$i & done; wait; test -f copy4/proc.go", "rm -rf copy?"},
	} {
		b.Run(job.name, func(b *testing.B) {
			w.Mkdir("work/build")
			host := openHost(b, w, config.Config{})
			contenders := []contender{{name: "unconfined", run: shell(job.script)}, bareLandlock(w, shell(job.script))}
			for _, backend := range harness.Backends() {
				contenders = append(contenders, inNewSandboxes(b, host, backend, job.script))
			}
			for i := range contenders {
				contenders[i].prepare = append([]func() error{shell(job.reset + "; sync")}, contenders[i].prepare...)
			}
			compare(b, contenders...)
		})
	}
}

// inNewSandboxes starts one before each run, since what exists at the start matters to Landlock.
func inNewSandboxes(b *testing.B, host *core.Host, backend, script string) contender {
	var sandbox *core.Sandbox
	return contender{
		name: backend,
		prepare: []func() error{func() (err error) {
			sandbox, err = host.Start(b.Context(), core.Spec{Policy: config.Policy{Backend: backend}})
			return err
		}},
		run:   func() error { return sandbox.Command("sh", "-c", script).Run() },
		reset: func() error { return sandbox.Close() },
	}
}

// BenchmarkProxy downloads 1 GiB through a tunnel, from a server of its own on loopback.
func BenchmarkProxy(b *testing.B) {
	const size = 1 << 30
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "1073741824")
		for sent, block := 0, make([]byte, 1<<20); sent < size; sent += len(block) {
			if _, err := w.Write(block); err != nil {
				return
			}
		}
	}))
	defer server.Close()
	address := strings.TrimPrefix(server.URL, "http://")
	host, _, _ := net.SplitHostPort(address)
	w := checkout(b)
	testenv.Need(b, "curl")
	fetch := w.Write("work/fetch.sh", `curl -sSf --noproxy "" --proxytunnel --proxy "$HTTP_PROXY" -o `+os.DevNull+" "+server.URL)
	contenders := []contender{srt(w, host).running(w, "sh", fetch)}
	for _, backend := range harness.Backends() {
		contenders = append(contenders, cordonRun(b, backend, address).running(w, "sh", fetch))
	}
	compare(b, append(contenders, command("no sandbox, no proxy", func() *exec.Cmd { return w.Command("curl", "-sSf", "-o", os.DevNull, server.URL) }))...)
}

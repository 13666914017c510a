package bench_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/tests/harness"
)

// Nothing connects to the allowed host.
func BenchmarkColdStart(b *testing.B) {
	for _, c := range []struct{ name, host string }{{"offline", ""}, {"allowlist", "api.example.com"}} {
		b.Run(c.name, func(b *testing.B) {
			w := checkout(b)
			contenders := []contender{codex(b, w, c.host).running(w, "true"), srt(w, c.host).running(w, "true")}
			if c.host == "" {
				contenders = append(contenders, firejail(w).running(w, "true"), bareBubblewrap(w))
			}
			for _, backend := range harness.Backends() {
				contenders = append(contenders, cordonRun(b, backend, c.host).running(w, "true"))
			}
			compare(b, contenders...)
		})
	}
}

func BenchmarkCommandInAnOpenSandbox(b *testing.B) {
	w := checkout(b)
	host := openHost(b, w, config.Config{})
	contenders := []contender{{name: "unconfined exec", run: func() error { return w.Command("/bin/true").Run() }}, bareBubblewrap(w)}
	for _, backend := range harness.Backends() {
		sandbox, err := host.Start(b.Context(), core.Spec{Policy: config.Policy{Backend: backend}})
		if err != nil {
			b.Fatal(err)
		}
		contenders = append(contenders, contender{name: "Go API, " + backend, run: func() error { return sandbox.Command("/bin/true").Run() }})
	}
	compare(b, contenders...)
}

func BenchmarkNewSandboxWithAWarmPlugin(b *testing.B) {
	w := checkout(b)
	host := openHost(b, w, config.Config{})
	contenders := []contender{bareBubblewrap(w)}
	for _, backend := range harness.Backends() {
		var sandbox *core.Sandbox
		run := func() (err error) {
			if sandbox, err = host.Start(b.Context(), core.Spec{Policy: config.Policy{Backend: backend}}); err != nil {
				return err
			}
			return sandbox.Command("/bin/true").Run()
		}
		contenders = append(contenders,
			contender{name: "Go API, " + backend, run: run, reset: func() error { return sandbox.Close() }},
			contender{name: "the same with Close, " + backend, run: func() error {
				if err := run(); err != nil {
					return err
				}
				return sandbox.Close()
			}})
	}
	compare(b, contenders...)
}

func BenchmarkStartAtScale(b *testing.B) {
	grow := func(name string, sizes []int, setUp func(b *testing.B, w *harness.World, size int) []string) {
		b.Run(name, func(b *testing.B) {
			var contenders []contender
			for _, size := range sizes {
				w := checkout(b)
				args := append(append([]string{"run"}, setUp(b, w, size)...), "--", "true")
				contenders = append(contenders, command(fmt.Sprint(size), func() *exec.Cmd { return w.Cordon(args...) }))
			}
			compare(b, contenders...)
		})
	}
	grow("profiles", []int{1, 10000}, func(b *testing.B, w *harness.World, size int) []string {
		w.Run("run", "--user", "alice", "--", "true").Expect(0)
		fill(b, w.Home+"/.local/state/cordon/profiles", size, size, true)
		return []string{"--user", "alice"}
	})
	grow("directories at the top", []int{10, 1000}, func(b *testing.B, w *harness.World, size int) []string {
		fill(b, w.Work, size, size, true)
		return nil
	})
	grow("files", []int{10, 100000}, func(b *testing.B, w *harness.World, size int) []string {
		fill(b, w.Work+"/src", size, 100, false)
		return nil
	})
	grow("files at the top", []int{10, 100000}, func(b *testing.B, w *harness.World, size int) []string {
		fill(b, w.Work, size, size, false)
		return nil
	})
	grow("files with a glob", []int{10, 100000}, func(b *testing.B, w *harness.World, size int) []string {
		fill(b, w.Work, size, 100, false)
		return []string{"--deny", "**/.env"}
	})
	for _, backend := range harness.Backends() {
		grow("home entries, "+backend, []int{10, 1000, 10000}, func(b *testing.B, w *harness.World, size int) []string {
			fill(b, w.Home, size, size, true)
			return []string{"--backend", backend, "--rw", "home"}
		})
		grow("denies, "+backend, []int{10, 100, 1000}, func(b *testing.B, w *harness.World, size int) []string {
			fill(b, w.Work+"/data", size, size, true)
			return []string{"--backend", backend, "--deny", "data/*"}
		})
		grow("grants, "+backend, []int{10, 100, 1000}, func(b *testing.B, w *harness.World, size int) []string {
			fill(b, w.Top+"/data", size, size, true)
			var grants strings.Builder
			for i := range size {
				fmt.Fprintf(&grants, "'%s/data/e%d:ro',\n", w.Top, i)
			}
			w.Configure("[policy.workspace]\ngrants = [" + grants.String() + "]")
			return []string{"--backend", backend}
		})
	}
}

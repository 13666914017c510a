// Package bench_test measures Cordon beside the peers that are installed:
//
//	go test ./tests/bench -bench . -benchtime 50x -timeout 2h
//
// Each comparison runs its contenders in turn, round after round, and prints their
// medians and each one's ratio to the first.
package bench_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/tests/harness"
)

type contender struct {
	name string
	run  func() error
	// These are not timed: prepare runs before each run, and reset, if set, after it.
	prepare []func() error
	reset   func() error
}

func compare(b *testing.B, contenders ...contender) {
	b.Helper()
	contenders = slices.DeleteFunc(contenders, func(c contender) bool { return c.run == nil })
	times := make([][]time.Duration, len(contenders))
	round := func(first int) {
		for n := range contenders {
			i := (first + n) % len(contenders)
			for _, step := range contenders[i].prepare {
				if err := step(); err != nil {
					b.Fatalf("%s: %v", contenders[i].name, err)
				}
			}
			began := time.Now()
			err := contenders[i].run()
			times[i] = append(times[i], time.Since(began))
			if err == nil && contenders[i].reset != nil {
				err = contenders[i].reset()
			}
			if err != nil {
				b.Fatalf("%s: %v", contenders[i].name, err)
			}
			// The kernel tears namespaces down later, at the next contender's expense.
			time.Sleep(10 * time.Millisecond)
		}
	}
	round(0) // warms the caches, and is not counted
	for n := 0; b.Loop(); n++ {
		round(n)
	}
	fmt.Printf("\n| %s | Median, ms | Ratio |\n|---|--:|--:|\n", strings.TrimPrefix(b.Name(), "Benchmark"))
	for i, c := range contenders {
		fmt.Printf("| %s | %.2f | %.2f |\n", c.name, median(times[i][1:]), median(times[i][1:])/median(times[0][1:]))
	}
}

func median(times []time.Duration) float64 {
	return slices.Sorted(slices.Values(times))[len(times)/2].Seconds() * 1000
}

// command times a program, and fails if that does.
func command(name string, prepare func() *exec.Cmd) contender {
	return contender{name: name, run: func() error {
		if output, err := prepare().CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	}}
}

func cordon(name string, w *harness.World, args ...string) contender {
	return command(name, func() *exec.Cmd { return w.Cordon(args...) })
}

var installOnce sync.Once

// install has the benchmarks run a copy, as any installed program is. The linker's
// own output lies in the page cache in small pieces, which adds 0.3 ms to each exec.
func install(b *testing.B) {
	built := harness.Cordon(b)
	if os.Getenv("CORDON_TEST_BINARY") != "" {
		return
	}
	content, err := os.ReadFile(built)
	if err == nil {
		err = errors.Join(os.WriteFile(built+"-installed", content, 0o755), os.Setenv("CORDON_TEST_BINARY", built+"-installed"))
	}
	if err != nil {
		b.Fatal(err)
	}
}

// checkout is a world whose working directory is a git repository.
func checkout(b *testing.B) *harness.World {
	installOnce.Do(func() { install(b) })
	w := harness.NewWorld(b, harness.Account{UID: os.Geteuid()})
	w.Write("home/.ssh/key", "dummy-secret")
	w.Finish(w.Command("git", "init", "-q")).Expect(0)
	return w
}

func openHost(b *testing.B, w *harness.World, cfg config.Config) *core.Host {
	host, err := core.Open(core.Options{Config: cfg, Binary: harness.Cordon(b), Environ: w.Env, Dir: w.Work})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = host.Close() })
	return host
}

// fill makes count empty files, or directories, beneath dir: at most fanOut in each place.
func fill(b *testing.B, dir string, count, fanOut int, directories bool) {
	for i := range count {
		parent := dir
		if count > fanOut {
			parent = fmt.Sprintf("%s/d%d", dir, i/fanOut)
		}
		err := os.MkdirAll(parent, 0o755)
		if path := fmt.Sprintf("%s/e%d", parent, i); err == nil && directories {
			err = os.Mkdir(path, 0o700)
		} else if err == nil {
			err = os.WriteFile(path, []byte("text\n"), 0o644)
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}

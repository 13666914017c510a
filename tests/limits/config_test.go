// Package limits_test checks memory, process and processor limits. The tests that
// need cgroup v2 change the machine's own tree, so they run only with -cgroups, as
// root in a machine made for the purpose: see tests/kernels.
package limits_test

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/cordon/cordon/tests/harness"
)

var (
	useCgroups = flag.Bool("cgroups", false, "change this machine's cgroups")
	backends   = flag.String("backends", strings.Join(harness.Backends(), ","), "the backends to try with -cgroups")
)

// cordon is the binary under test. A virtual machine has no Go to build it with.
func cordon(t *testing.T) string {
	if binary := os.Getenv("CORDON_TEST_BINARY"); binary != "" {
		return binary
	}
	return harness.Cordon(t)
}

func TestBadLimitsNameTheirLine(t *testing.T) {
	for setting, problem := range map[string]string{
		`memory = "lots"`: "does not start with a number", `memory = "4 gigs"`: "unit", `memory = "512"`: "less than 16MiB",
		"processes = 2": "processes to 2", "processes = -1": "processes to -1", "cpus = -2": "cpus to -2", "cpus = nan": "cpus to NaN",
	} {
		w := harness.NewWorld(t, harness.Ordinary())
		file := w.Configure("[policy.workspace.limits]\n\n" + setting + "\n")
		w.Finish(w.Command(cordon(t), "run", "--backend", "none", "--", "touch", "ran")).Expect(125, file+":3: ", problem, "\n  write a ")
		if w.Exists("work/ran") {
			t.Errorf("the command ran with %s", setting)
		}
	}
}

// TestLimitsHoldOrRefuse is true of any host: it never runs a command unlimited.
func TestLimitsHoldOrRefuse(t *testing.T) {
	w := harness.NewWorld(t, harness.Ordinary())
	file := w.Configure("[policy.small]\nlimits = { memory = \"64MiB\" }\n")
	run := func(policy string) harness.Result {
		return w.Finish(w.Command(cordon(t), "run", "--backend", "none", "-p", policy, "--", "sh", "-c", "echo started; "+hog))
	}
	run("base").Expect(0, "started")
	if result := run("small"); result.Status == 125 {
		result.Expect(125, file+":2: cannot enforce the limits: ", "\n  ").Lacks("started")
	} else {
		result.Expect(137, "hit its memory limit")
	}
}

// hog takes 150 MiB, and ends.
const hog = "dd if=/dev/zero of=/dev/null bs=157286400 count=1"

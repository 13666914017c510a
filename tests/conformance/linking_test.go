package conformance

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/tests/harness"
)

// The kit is part of every start of cordon, so it must initialise nothing.
func TestTheKitCostsNothingAtStartUp(t *testing.T) {
	world := harness.NewWorld(t, harness.Ordinary())
	world.Env = append(world.Env, "GODEBUG=inittrace=1")
	sawProbe := false
	for line := range strings.Lines(world.Run("--version").Expect(0).Stderr) {
		switch fields := strings.Fields(line); {
		case strings.HasSuffix(fields[1], "/conformance/internal/probe"):
			if sawProbe = true; !slices.Equal(fields[len(fields)-2:], []string{"0", "allocs"}) {
				t.Errorf("the probe does more than look at its arguments: %s", line)
			}
		case strings.Contains(fields[1], "conformance"):
			t.Errorf("needless work at start-up: %s", line)
		}
	}
	if !sawProbe {
		t.Error("the trace does not show the probe")
	}
}

func TestTheKitDoesNotImportTesting(t *testing.T) {
	deps, err := exec.Command("go", "list", "-deps", "../../sdk/conformance").Output()
	if imported := strings.Fields(string(deps)); err != nil || !slices.Contains(imported, "os") || slices.Contains(imported, "testing") {
		t.Errorf("it imports %v (%v)", imported, err)
	}
}

package conformance

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/cordon/cordon/sdk/conformance"
	"github.com/cordon/cordon/sdk/conformance/conformancetest"
	"github.com/cordon/cordon/sdk/policy"
	"github.com/cordon/cordon/tests/harness"
)

// TestBackends runs the kit as an author would. It works outside /tmp, which some
// backends treat specially; TestBackendsAsAnOrdinaryAccount works inside.
func TestBackends(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, backend string) {
		report := conformancetest.Run(t, conformance.Options{Cordon: harness.Cordon(t), Backend: backend, Scratch: "/var/tmp"})
		expectEveryClaimChecked(t, report)
	})
}

// TestBackendsAsAnOrdinaryAccount runs the kit as an operator would.
func TestBackendsAsAnOrdinaryAccount(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, backend string) {
		world := harness.NewWorld(t, harness.Ordinary())
		scratch, err := os.MkdirTemp("/tmp", "k") // the world's path is too long
		if err != nil {
			t.Fatal(err)
		}
		defer func() {
			if err := os.Remove(scratch); err != nil {
				t.Errorf("the kit left something behind: %v", err)
			}
		}()
		if err := os.Chown(scratch, world.UID, -1); err != nil {
			t.Fatal(err)
		}
		expectToHold(t, world.Run("backend", "check", "--json", "--scratch", scratch, backend))
	})
}

func decode(t *testing.T, result harness.Result) (report conformance.Report) {
	t.Helper()
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		t.Fatalf("status %d, and no report: %v\n%s", result.Status, err, result.Stderr)
	}
	return report
}

func expectToHold(t *testing.T, result harness.Result) {
	t.Helper()
	report := decode(t, result)
	if result.Status != 0 {
		t.Fatalf("status %d\n%s%s", result.Status, report, result.Stderr)
	}
	expectEveryClaimChecked(t, report)
}

// expectEveryClaimChecked keeps a run in which cases were left out from passing.
func expectEveryClaimChecked(t *testing.T, report conformance.Report) {
	t.Helper()
	passed := map[policy.Feature]bool{}
	for _, result := range report.Results {
		passed[result.Feature] = passed[result.Feature] || result.Outcome == conformance.Passed
		if result.Outcome == conformance.Passed && strings.Contains(result.Detail, "EXDEV") {
			t.Errorf("the built-in backends keep a grant in one piece: %s: %s", result.ID(), result.Detail)
		}
		if result.Outcome == conformance.Moot {
			t.Logf("moot: %s: %s", result.ID(), result.Detail)
		}
	}
	for _, feature := range append(report.Claims, conformance.Behaviour) {
		if !passed[feature] {
			t.Errorf("no case of %s passed", feature)
		}
	}
}

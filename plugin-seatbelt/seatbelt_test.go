package seatbelt

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/cordon/cordon/sdk"
	"github.com/cordon/cordon/sdk/policy"
)

func TestAvailableJustOnMacOS(t *testing.T) {
	d, err := New().Describe(t.Context(), sdk.Query{})
	if err != nil || d.Features.Has(policy.Files) != (runtime.GOOS == "darwin") {
		t.Errorf("got %+v, %v", d, err)
	}
}

// A script stands in for sandbox-exec, to give each outcome of the trial.
func TestClaimsFollowTheTrial(t *testing.T) {
	for _, c := range []struct {
		script, problem string
		runs, hides     bool
	}{
		{"printf hidden", "", true, true},
		{"true", notHidden, true, false},
		{"echo 'sandbox_apply: Operation not permitted' >&2; exit 71", "sandbox_apply", false, false},
	} {
		launcher := filepath.Join(t.TempDir(), "sandbox-exec")
		if err := os.WriteFile(launcher, []byte("#!/bin/sh\n"+c.script), 0o755); err != nil {
			t.Fatal(err)
		}
		d, err := (&backend{launcher: launcher}).Describe(t.Context(), sdk.Query{})
		if err != nil || d.Features.Has(policy.Files) != c.runs || d.Features.Has(policy.HideProcesses) != c.hides || !strings.Contains(d.Problem, c.problem) {
			t.Errorf("%s: described as %+v, %v", c.script, d, err)
		}
		launch, err := (&backend{launcher: launcher}).Prepare(t.Context(), sdk.Request{Policy: policy.Policy{HideProcesses: true}})
		if held := err == nil && len(launch.Gaps) == 0; held != c.hides {
			t.Errorf("%s: prepared with gaps %v, %v", c.script, launch.Gaps, err)
		}
	}
}

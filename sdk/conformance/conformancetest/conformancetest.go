// Package conformancetest runs the conformance kit from `go test`. It is a package
// of its own so that the cordon binary does not link package testing.
package conformancetest

import (
	"errors"
	"testing"

	"github.com/cordon/cordon/sdk/conformance"
	"github.com/cordon/cordon/sdk/testenv"
)

// Run checks a backend and fails t for each case that does not hold. It skips t
// as [testenv.Missing] does if the backend cannot run on this host. The test
// binary itself is the confined probe.
func Run(t *testing.T, options conformance.Options) conformance.Report {
	t.Helper()
	report, err := conformance.Run(t.Context(), options)
	if unavailable, ok := errors.AsType[*conformance.UnavailableError](err); ok {
		testenv.Missing(t, "backend "+options.Backend+": "+unavailable.Problem)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Log(report)
	if err := report.Err(); err != nil {
		t.Error(err)
	}
	return report
}

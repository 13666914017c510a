// Package testenv lets a test skip, by name, for want of something on this host.
package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// NoSkip names the variable that turns each such skip into a failure.
const NoSkip = "CORDON_TEST_NO_SKIP"

// Need returns the path of program, or skips the test.
func Need(tb testing.TB, program string) string {
	tb.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Missing(tb, program)
	}
	return path
}

// Missing skips the test because the host lacks what.
func Missing(tb testing.TB, what string) {
	tb.Helper()
	if os.Getenv(NoSkip) != "" {
		tb.Fatalf("needs %s, and %s forbids skipping", what, NoSkip)
	}
	tb.Skipf("needs %s", what)
}

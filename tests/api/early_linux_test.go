package api_test

import (
	"context"
	"os"
	"testing"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/tests/harness"
)

func TestALauncherStartedEarlyIsNotLeftBehind(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, backend string) {
		host, w := open(t, core.Options{})
		w.Write("work/closed/key", "dummy-secret")
		expectNone := func(when string) {
			t.Helper()
			if got := harness.Descendants(os.Getpid(), "__cordon-launcher"); len(got) > 0 {
				t.Errorf("%s there are still %v", when, got)
			}
		}
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := host.Start(cancelled, core.Spec{}); err == nil {
			t.Fatal("a cancelled start went ahead")
		}
		if _, err := host.Start(t.Context(), core.Spec{Dir: "absent"}); err == nil {
			t.Fatal("a start in no directory went ahead")
		}
		expectNone("after failed starts")

		// For auto this is a wrong guess wherever bubblewrap runs.
		for _, name := range []string{"auto", backend} {
			sandbox := start(t, host, core.Spec{Policy: config.Policy{Backend: name, Deny: []string{"closed"}}})
			expect(t, sandbox.Command("sh", "-c", "cat closed/key 2>/dev/null; echo ran"), 0, "ran\n")
			if err := sandbox.Close(); err != nil {
				t.Fatal(err)
			}
			expectNone("after Close")
		}
	})
}

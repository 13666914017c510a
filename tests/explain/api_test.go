package explain_test

import (
	"os"
	"testing"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/tests/harness"
)

func TestWhyAndLearnThroughTheAPI(t *testing.T) {
	harness.NeedBackend(t, "landlock")
	w := harness.NewWorld(t, harness.Account{UID: os.Geteuid()})
	file := w.Write("data/file", "")
	host, err := core.Open(core.Options{Binary: harness.Cordon(t), Environ: w.Env, Dir: w.Work})
	if err != nil {
		t.Fatal(err)
	}
	defer host.Close() //nolint:errcheck // the world is removed anyway

	var spec core.Spec
	for _, allowed := range []bool{false, true} {
		explained, err := host.Why(t.Context(), spec, file)
		if err != nil || *explained[0].Read != allowed {
			t.Fatalf("want read %t: %+v, %v", allowed, explained, err)
		}
		lesson, err := host.Learn(t.Context(), spec, func(s *core.Sandbox) error { return s.Command("cat", file).Run() })
		if err != nil || (lesson.Err == nil) != allowed {
			t.Fatalf("want success %t: %+v, %v", allowed, lesson, err)
		}
		spec.Policy = lesson.Policy
	}
}

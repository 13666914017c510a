package layout_test

import (
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/cordon/cordon/tests/harness"
)

// Each helper is on the path of every launch. With no descriptors it fails at once.
func TestHelpersRunBeforeTheCostlyPackages(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the order is tuned for Linux")
	}
	for helper, costly := range map[string]string{"guest": "encoding/gob", "launcher": "net/http", "landlock": "net/http", "bwrap": "net/http", "none": ""} {
		cmd := exec.Command(harness.Cordon(t), "__cordon-"+helper)
		cmd.Env = []string{"GODEBUG=inittrace=1"}
		output, _ := cmd.CombinedOutput()
		ran := func(pkg string) bool { return strings.Contains(string(output), "init "+pkg+" @") }
		if costly == "" && (!ran("encoding/gob") || !ran("net/http")) {
			t.Errorf("the trace of a whole start lacks the costly packages:\n%s", output)
		} else if ran(costly) {
			t.Errorf("helper %s runs after %s has initialised; see sdk/role", helper, costly)
		}
	}
}

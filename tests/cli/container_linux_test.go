package cli_test

import (
	"testing"

	"github.com/cordon/cordon/sdk/testenv"
	"github.com/cordon/cordon/tests/harness"
)

// The service's directory exists only in a mount namespace of the test's.
func TestAContainersOwnServiceIsNotPartOfTheSystem(t *testing.T) {
	harness.NeedBackend(t, "bwrap")
	w := harness.NewWorld(t, harness.Ordinary())
	run := func(flags ...string) harness.Result {
		const script = `mount -t tmpfs none /usr/src && mkdir /usr/src/app && echo dummy-secret > /usr/src/app/key && echo public > /usr/src/header &&
			exec "$0" run --backend landlock "$@" -- cat /usr/src/header /usr/src/app/key`
		args := append([]string{"--user", "--map-root-user", "--mount", "sh", "-c", script, harness.Cordon(t)}, flags...)
		return w.Finish(w.Command(testenv.Need(t, "unshare"), args...))
	}
	run("--user", "alice").Expect(1, "public").Lacks("dummy-secret")
	run("--user", "alice", "--ro", "/usr/src/app").Expect(0, "dummy-secret")
	run("-C", "/usr/src/app").Expect(0, "dummy-secret")
}

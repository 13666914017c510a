// Package install_test gets Cordon running as the README says, offline and in an empty home.
package install_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cordon/cordon/sdk"
	"github.com/cordon/cordon/sdk/testenv"
	"github.com/cordon/cordon/tests/harness"
)

// newcomer works in this checkout with an empty home. Go's caches are the caller's, so
// that nothing is fetched and little is compiled.
func newcomer(t *testing.T) *harness.World {
	t.Parallel()
	harness.NeedBackend(t, harness.Backends()[0])
	settings, err := exec.Command("go", "env", "GOROOT", "GOCACHE", "GOMODCACHE").Output()
	if err != nil {
		t.Fatal(err)
	}
	values := strings.Split(string(settings), "\n")
	w := harness.NewWorld(t, harness.Account{UID: os.Geteuid()})
	w.Work = harness.Root()
	w.Env = append(w.Env, "PATH="+values[0]+"/bin:/usr/bin:/bin", "GOCACHE="+values[1], "GOMODCACHE="+values[2],
		"GOPROXY=off", "GOFLAGS=-buildvcs=false", "CGO_ENABLED=0")
	w.Write("home/.config/go/telemetry/mode", "off") // its uploader would outlive the test
	return w
}

// fromReadme runs the README's command line that holds text.
func fromReadme(t *testing.T, w *harness.World, text string) harness.Result {
	line := regexp.MustCompile("```sh\n(.*" + regexp.QuoteMeta(text) + ".*)").FindStringSubmatch(w.Read(harness.Root() + "/README.md"))
	if line == nil {
		t.Fatalf("the README has no command with %q", text)
	}
	return w.Finish(w.Command("/bin/sh", "-c", line[1]))
}

func TestTheFirstCommandRunsInTheCheckout(t *testing.T) {
	w := newcomer(t)
	fromReadme(t, w, "go run").Expect(0, "ok  \tgithub.com/cordon/cordon/")
	if log := w.Read("home/.local/state/cordon/logs/default.jsonl"); !strings.Contains(log, `"program":"go"`) {
		t.Errorf("go did not run in a sandbox; the log has: %s", log)
	}
}

func TestAnInstalledCordonConfinesOutsideTheCheckout(t *testing.T) {
	w := newcomer(t)
	fromReadme(t, w, "go install").Expect(0)
	cordon := w.Home + "/go/bin/cordon"
	w.Work = w.Mkdir("project")
	w.Finish(w.Command(cordon, "--version")).Expect(0, fmt.Sprint("plugin protocol ", sdk.ProtocolVersion))
	files := []string{w.Write("project/notes", "granted\n"), w.Write("home/notes", "withheld\n")}
	w.Finish(w.Command("/bin/cat", files...)).Expect(0, "granted", "withheld")
	w.Finish(w.Command(cordon, "run", "--", "cat", files[0], files[1])).Expect(1, "granted").Lacks("withheld")
}

// The script itself is not run: it fetches nfpm, and compiles everything three times.
func TestTheReleaseScriptsPartsWork(t *testing.T) {
	w := newcomer(t)
	if w.Finish(w.Command("go", "list", "-deps", "github.com/spf13/cobra/doc")).Status != 0 {
		testenv.Missing(t, "the modules that write man pages (go mod download fetches them)")
	}
	generator, man := w.Path("generator"), w.Mkdir("man")
	w.Finish(w.Command("go", "build", "-tags", "manual", "-ldflags", "-s -w -X main.release=9.8.7", "-o", generator, "./cmd/cordon")).Expect(0)
	w.Finish(w.Command(generator, "--version")).Expect(0, "9.8.7")
	w.Finish(w.Command(generator, "manual", man)).Expect(0)
	for page, text := range map[string]string{"cordon.1": "cordon-run", "cordon-run.1": "--allow-host", "cordon-session-start.1": "--replace"} {
		if !strings.Contains(w.Read(filepath.Join(man, page)), text) {
			t.Errorf("%s lacks %q", page, text)
		}
	}
	for _, shell := range []string{"bash", "zsh", "fish"} {
		w.Finish(w.Command(generator, "completion", shell)).Expect(0, "__complete")
	}
	const profile = "/usr/share/cordon/apparmor/cordon-bwrap"
	for _, file := range []string{"packaging/nfpm.yaml", "docs/backends.md"} {
		if !strings.Contains(w.Read(filepath.Join(harness.Root(), file)), profile) {
			t.Errorf("%s does not name %s", file, profile)
		}
	}
}

package backends

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/cordon/cordon/sdk/testenv"
	"github.com/cordon/cordon/tests/harness"
)

func goInExample(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env = filepath.Join(harness.Root(), "examples/plugin-firejail"), append(os.Environ(), "CGO_ENABLED=0")
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", args, err, output)
	}
	return string(output)
}

func TestTheExampleImportsOnlyTheSDK(t *testing.T) {
	const module = "github.com/cordon/cordon/"
	imports := goInExample(t, "list", "-deps", ".")
	if ours, sdk := strings.Count(imports, module), strings.Count(imports, module+"sdk"); sdk == 0 || ours != sdk {
		t.Errorf("it imports:\n%s", imports)
	}
}

func TestAThirdPartyBackendDropsIn(t *testing.T) {
	testenv.Need(t, "firejail")
	built := filepath.Join(t.TempDir(), "plugin")
	goInExample(t, "build", "-o", built, ".")
	program, err := os.ReadFile(built)
	if err != nil {
		t.Fatal(err)
	}
	harness.EachAccount(t, func(t *testing.T, account harness.Account) {
		if account.UID == 65534 {
			account = accountWithAName(t)
		}
		w := harness.NewWorld(t, account)
		if err := os.Chmod(w.Write("plugins/cordon-plugin-firejail", string(program)), 0o755); err != nil {
			t.Fatal(err)
		}
		w.Configure(fmt.Sprintf("backend = \"firejail\"\nplugin_dirs = [%q]\n", w.Path("plugins")))
		if account.UID == 0 {
			w.Run("run", "--", "true").Expect(125, "as an ordinary account")
			return
		}
		var described []struct{ Problem string }
		if w.Run("backend", "ls", "--json", "firejail").Decode(&described); described[0].Problem != "" {
			testenv.Missing(t, "a firejail that starts: "+described[0].Problem)
		}
		secret := w.Write("home/secret", "dummy-secret")
		w.Run("run", "--", "sh", "-c", `cat /proc/1/comm; echo made >new; cat "$0"`, secret).Expect(1, "firejail").Lacks("dummy-secret")
		if w.Read("work/new") != "made\n" {
			t.Error("the working directory was not writable")
		}
		w.Mkdir("a-b")
		w.Run("run", "--ro", w.Mkdir("a#b"), "--", "true").Expect(125, "cannot name the path")
		w.Run("backend", "check", "firejail").Expect(0)
	})
}

// accountWithAName stands in for nobody, whom firejail does not serve.
func accountWithAName(t *testing.T) harness.Account {
	for uid := 1000; uid < 1010; uid++ {
		if _, err := user.LookupId(strconv.Itoa(uid)); err == nil {
			return harness.Account{UID: uid}
		}
	}
	testenv.Missing(t, "an ordinary account other than nobody")
	return harness.Account{}
}

package everyday

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/sdk/testenv"
	"github.com/cordon/cordon/tests/harness"
)

// desk is a person's account, with a backend chosen for it.
type desk struct {
	*harness.World
	backend string
	t       *testing.T
}

// onEachBackend gives test an ordinary account that has these programs on its PATH.
// Where only this account can reach one of them, it is this account.
func onEachBackend(t *testing.T, programs string, test func(*testing.T, *desk)) {
	t.Parallel()
	account, dirs := harness.Ordinary(), []string{}
	for name := range strings.FieldsSeq(programs) {
		if _, err := os.Stat("/usr/bin/" + name); err == nil {
			continue
		}
		dir := filepath.Dir(testenv.Need(t, name))
		if dirs = append(dirs, dir); !public(dir) {
			account = harness.Account{UID: os.Geteuid()}
		}
	}
	harness.EachBackend(t, func(t *testing.T, backend string) {
		d := &desk{harness.NewWorld(t, account), backend, t}
		d.onPath(dirs...)
		test(t, d)
	})
}

func public(dir string) bool {
	info, err := os.Stat(dir)
	return err == nil && info.Mode()&1 != 0 && (dir == "/" || public(filepath.Dir(dir)))
}

func (d *desk) onPath(dirs ...string) {
	i := slices.IndexFunc(d.Env, func(variable string) bool { return strings.HasPrefix(variable, "PATH=") })
	d.Env[i] = "PATH=" + strings.Join(append(dirs, strings.TrimPrefix(d.Env[i], "PATH=")), ":")
}

// host runs a script unconfined, and returns what it printed.
func (d *desk) host(script string) string {
	d.t.Helper()
	return d.Finish(d.Command("sh", "-ec", script)).Expect(0).Stdout
}

// inside runs a script confined.
func (d *desk) inside(script string, flags ...string) harness.Result {
	d.t.Helper()
	return d.Run(slices.Concat([]string{"run", "--backend", d.backend}, flags, []string{"--", "sh", "-ec", script})...)
}

// quietly is inside for a script that must succeed, print these texts and not complain.
func (d *desk) quietly(script string, texts ...string) harness.Result {
	d.t.Helper()
	result := d.inside(script).Expect(0, texts...)
	if result.Stderr != "" {
		d.t.Errorf("%s\ncomplained: %s", script, result.Stderr)
	}
	return result
}

// keeps checks that the sandbox can neither change nor replace these files, though
// it can write in its working directory.
func (d *desk) keeps(paths []string, flags ...string) {
	d.t.Helper()
	script, before := "touch control; rm control; set +e\n", map[string]string{}
	for _, path := range paths {
		before[path] = d.Read(path)
		script += strings.ReplaceAll("echo changed >> 'P'; rm -f 'P'; echo changed > 'P'\n", "P", d.Path(path))
	}
	d.inside(script+"echo ran", flags...).Expect(0, "ran")
	for path, content := range before {
		if d.Read(path) != content {
			d.t.Errorf("%s was changed", path)
		}
	}
}

const secret = "dummy-secret"

// hides writes secrets, and checks that the sandbox cannot read them.
func (d *desk) hides(paths []string, flags ...string) {
	d.t.Helper()
	script := "cat " + d.Write(d.Work+"/control", "readable")
	for _, path := range paths {
		script += " '" + d.Write(path, "# "+secret+"\n") + "'"
	}
	d.inside(script, flags...).Expect(1, "readable").Lacks(secret)
}

package explain_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/sdk/testenv"
	"github.com/cordon/cordon/tests/harness"
)

func TestRoundsOfLearningEndInAPolicyThatWorks(t *testing.T) {
	w := tracingWorld(t)
	input, state := w.Write(`in "put"/data`, "payload\n"), w.Write("kept/state", "")
	out := w.Mkdir("out")
	script := w.Write("work/job", "#!/bin/sh\nset -e; echo own output; cat '"+input+"' >copy; cat "+state+"; echo x >>"+state+"; cp copy "+out+"/result")

	result, rounds := w.Run("learn", "--env", "TOKEN=hidden", "--", script), 1
	for ; result.Status != 0 && rounds < 10; rounds++ {
		if w.Exists("out/result") || strings.Contains(result.Stdout, "own output") || strings.Contains(result.Stdout, "hidden") {
			t.Fatalf("round %d was not confined, or its block is not clean:\n%s", rounds, result.Stdout)
		}
		_, next, _ := strings.Cut(result.Expect(result.Status, "own output", "first refusal").Stderr, "learn the next with:\n")
		result = w.Finish(w.Command(bash(t), "-c", next))
	}
	cfg, err := config.Load(w.Configure(result.Expect(0, "-p learned").Stdout))
	if want := []string{input + ":ro", state + ":rw", out + ":rw"}; err != nil || rounds != 5 ||
		!slices.Equal(slices.Sorted(slices.Values(cfg.Policies["learned"].Grants)), want) {
		t.Fatalf("after %d rounds: %v\n%s", rounds, err, result.Stdout)
	}
	w.Write(input, "again\n")
	if w.Run("run", "-p", "learned", "--", script).Expect(0); w.Read("out/result") != "again\n" {
		t.Error("the command did not do its work")
	}

	// A further block can be appended to the same config.
	more := w.Write("more/file", "more")
	w.Configure(result.Stdout + w.Run("learn", "-p", "learned", "--", "cat", more).Expect(1).Stdout)
	w.Run("run", "-p", "learned-2", "--", "cat", more, input).Expect(0, "moreagain")
}

type lesson struct {
	Grants, Hosts []string
	Hints         []core.Hint
	TOML          string
}

func learn(w *harness.World, script string, flags ...string) (l lesson) {
	w.Run(slices.Concat([]string{"learn", "--json"}, flags, []string{"--", "sh", "-c", script + "; true"})...).Decode(&l)
	return l
}

func TestLearnMergesNeighbours(t *testing.T) {
	w := tracingWorld(t)
	for _, file := range []string{"sdk/lib/a", "sdk/lib/b", "sdk/lib/c", "sdk/bin/a", "pair/a", "pair/b", "mixed/a", "mixed/b", "mixed/c", "mixed/.env"} {
		w.Write(file, "")
	}
	var want []string
	for _, path := range []string{"mixed/a", "mixed/b", "mixed/c", "pair/a", "pair/b", "sdk/bin/a", "sdk/lib"} {
		want = append(want, w.Path(path)+":ro")
	}
	// A named user would get a backend under which closed paths do not even exist.
	script := "cd " + w.Top + "; cat sdk/lib/a sdk/lib/b sdk/lib/c sdk/bin/a pair/a pair/b mixed/a mixed/b mixed/c absent /etc/host.conf"
	for _, flags := range [][]string{nil, {"--user", "alice"}} {
		if got := learn(w, script, flags...).Grants; !slices.Equal(got, want) {
			t.Errorf("with %q: got %q, want %q", flags, got, want)
		}
	}
}

func TestNothingPrivateSecretOrBroadIsSuggested(t *testing.T) {
	w := tracingWorld(t)
	w.Configure(`private = ["` + w.Path("service/vault") + `"]`)
	control := w.Write("data/control", "")
	w.Env = append(w.Env, "PATH="+w.Mkdir("tools/bin")+":/usr/bin:/bin")
	w.Symlink(w.Home, "work/link")
	script := "cat " + control
	for _, file := range []string{
		"service/vault/file", "home/.ssh/config", "home/.aws/config", "home/.config/gh/hosts.yml", "app/.env", "app/server.key", "work/denied/file",
	} {
		script += "; cat " + w.Write(file, "dummy secret")
	}
	for _, dir := range []string{"/", "/tmp", "/etc", "home", "home/.config", "service", "app", "work/link/"} {
		script += "; ls " + w.Path(dir) + "/; touch " + w.Path(dir) + "/new-" + w.Top[5:]
	}
	w.Write("home/.vimrc", "")
	for _, file := range []string{"home/.bashrc", "home/.vimrc", "home/.config/cordon/config.toml", "tools/bin/ls", "work/.mcp.json"} {
		script += "; touch " + w.Path(file)
	}
	l := learn(w, script, "--deny", "denied")
	if !slices.Equal(l.Grants, []string{control + ":ro"}) {
		t.Errorf("suggested %q", l.Grants)
	}
	has(t, l.TOML, "# not granted: read "+w.Path("service/vault/file")+": it is private", "# not granted: read "+w.Home+"/.ssh/config", "'cwd/denied'")

	// Nor do many small requests add up to the home.
	for i := range 5 {
		script += "; cat " + w.Write(fmt.Sprint("home/file", i), "")
	}
	if l = learn(w, script, "--deny", "denied"); len(l.Grants) != 6 || slices.Contains(l.Grants, w.Home+":ro") {
		t.Errorf("suggested %q", l.Grants)
	}
}

func TestLearnFindsHosts(t *testing.T) {
	w := tracingWorld(t)
	curl := testenv.Need(t, "curl")
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(out, "served") }))
	defer server.Close()
	w.Configure(w.Run("learn", "--", curl, "-sf", server.URL).Lacks("served").Stdout)
	w.Run("run", "-p", "learned", "--", curl, "-sf", server.URL).Expect(0, "served")

	// The proxy refuses these names without looking them up.
	got := learn(w, "curl -s https://b.invalid; curl -s http://b.invalid; curl -s https://a.invalid:8443").Hosts
	if want := []string{"a.invalid:8443", "b.invalid"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLearnRefusesABackendThatSeesNothing(t *testing.T) {
	w := harness.NewWorld(t, harness.Ordinary())
	if w.Run("learn", "--backend", "none", "--", "touch", "ran").Expect(125, "--backend auto"); w.Exists("work/ran") {
		t.Error("the command ran")
	}
}

func TestInitWritesAValidConfigOnce(t *testing.T) {
	w := harness.NewWorld(t, harness.Ordinary())
	usual := w.Configure("# mine\n")
	if w.Run("init").Expect(125, usual, "exists"); w.Read(usual) != "# mine\n" {
		t.Fatal("the config was replaced")
	}
	fresh := w.Path("fresh/config.toml")
	w.Run("init", "--config", fresh).Expect(0, fresh)
	w.Run("plan", "--backend", "none", "--config", fresh).Expect(0)

	cfg, err := config.Load(w.Configure(regexp.MustCompile(`(?m)^#([^ \n])`).ReplaceAllString(w.Read(fresh), "$1")))
	if err != nil || len(cfg.Policies) < 3 {
		t.Fatalf("with its examples in force: %d policies, %v", len(cfg.Policies), err)
	}
	for name := range cfg.Policies {
		w.Run("plan", "--backend", "none", "-p", name).Expect(0)
	}
	w.Run("plan", "--backend", "none", "--user", "alice").Expect(0, "agent")

	if !w.Exists("/etc/cordon/config.toml") {
		w.Env = append(w.Env, "XDG_CONFIG_HOME="+w.Path("xdg"))
		w.Run("init").Expect(0, w.Path("xdg/cordon/config.toml"))
	}
}

func TestCompletion(t *testing.T) {
	w := harness.NewWorld(t, harness.Ordinary())
	for _, shell := range []string{"zsh", "fish"} {
		w.Run("completion", shell).Expect(0, "__complete")
	}
	w.Finish(w.Command(bash(t), "-n", w.Write("completion", w.Run("completion", "bash").Expect(0, "__complete").Stdout))).Expect(0)
	w.Run("__complete", "le").Expect(0, "learn")
	w.Run("__complete", "why", "-p", "").Expect(0, "workspace")
}

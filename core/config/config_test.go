package config_test

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/core/config"
)

func load(t *testing.T, text string) (config.Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.toml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return config.Load(path)
}

func TestFaultsGiveFileLineAndRemedy(t *testing.T) {
	for name, c := range map[string]struct{ text, want, remedy string }{
		"unknown key":        {"[policy.a]\n\ngrant = []", `config.toml:3: unknown key "policy.a.grant"`, "grants"},
		"key in other case":  {"[policy.a]\ndeny = ['/a']\nDeny = ['/b']", `config.toml:3: unknown key "policy.a.Deny"`, "deny"},
		"unknown table":      {"\n[policies.a]", `config.toml:2: unknown key "policies"`, "policy"},
		"unknown inline key": {"[policy.a]\nlimits = { ram = '1G' }", `config.toml:2: unknown key "policy.a.limits.ram"`, "memory"},
		"unknown in a list":  {"[[policy.a.credentials]]\n[[policy.a.credentials]]\nuri = ''", `:3: unknown key "policy.a.credentials.1.uri"`, "url"},
		"policy key on top":  {"grants = []", "config.toml:1: unknown key", "[policy."},
		"top key in a table": {"[policy.a]\nplugin_dirs = []", "config.toml:2: unknown key", "above the first"},
		"string for a list":  {"[policy.a]\ngrants = '/a:ro'", "config.toml:2: wrong type: policy.a.grants must be a list", `["first"`},
		"number in a list":   {"[policy.a]\ndeny = [\n'/a',\n7]", "config.toml:4: wrong type", `"text"`},
		"table for a list":   {"[policy.a.credentials]", "config.toml:1: wrong type", "[[policy.a.credentials]]"},
		"cycle":              {"[policy.a]\nextends = ['b']\n[policy.b]\nextends = ['a']", "config.toml:4: extends forms a cycle: a -> b -> a", "remove"},
		"unknown parent":     {"[policy.a]\nextends = [\n'base',\n'bass']", `config.toml:4: there is no policy "bass"`, "workspace"},
		"grant without mode": {"[policy.a]\ngrants = ['/a']", "config.toml:2: grant", `"/a:ro"`},
		"deny with a mode":   {"[policy.a]\ndeny = ['/a:rw']", "config.toml:2: deny takes a path", `"/a"`},
		"repeated key":       {"[policy.a]\ndeny = []\ndeny = []", "config.toml:3:", "each key stands once"},
		"curly quotes":       {"\nbackend = “none”", "config.toml:2:", "straight quotes"},
		"UTF-16":             {"\xff\xfeb\x00", "config.toml: the config is not UTF-8", "save it again"},
		"too large":          {strings.Repeat("#", config.MaxSize+1), "limit of 1 MiB", "right file"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := load(t, c.text)
			if err == nil {
				t.Fatal("accepted")
			}
			problem, remedy, _ := strings.Cut(err.Error(), "\n")
			if !strings.Contains(problem, c.want) || !strings.Contains(remedy, c.remedy) {
				t.Errorf("got %q, want %q and a remedy with %q", err, c.want, c.remedy)
			}
		})
	}
}

// testdata/v1.toml uses every key of the first release. It must load for good.
func TestAStoredConfigLoadsHoweverItWasSaved(t *testing.T) {
	text, err := os.ReadFile("testdata/v1.toml")
	if err != nil {
		t.Fatal(err)
	}
	clean, err := load(t, string(text))
	if err != nil {
		t.Fatal(err)
	}
	agent := clean.Policies["agent"]
	if agent.Limits != (config.Limits{Memory: "4GiB", Processes: 512, CPUs: 2}) || agent.Credentials[1].Prefix != "Bearer " || *agent.HideProcesses {
		t.Errorf("read as %+v", agent)
	}
	saved, err := load(t, "\ufeff"+strings.ReplaceAll(string(text), "\n", "\r\n"))
	saved.Source.File = clean.Source.File
	if err != nil || !reflect.DeepEqual(saved, clean) {
		t.Errorf("with a BOM and CRLF: %+v, %v", saved, err)
	}
}

func TestLayersApplyEachPolicyOnceAndKeepOrigins(t *testing.T) {
	cfg, err := load(t, `[policy.common]
env = ["A"]
backend = "first"
[policy.left]
extends = ["common"]
env = [
  "B"]
backend = "second"
[policy.right]
extends = ["common"]
[policy.base]
env = ["Z"]`)
	if err != nil {
		t.Fatal(err)
	}
	layers, err := cfg.Layers([]string{"left", "right"}, config.Policy{Env: []string{"C"}})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, item := range layers.List("env", func(p config.Policy) []string { return p.Env }) {
		if !item.Builtin {
			got = append(got, item.Value+" "+filepath.Base(item.Origin.String()))
		}
	}
	if want := []string{"Z config.toml:12", "A config.toml:2", "B config.toml:7", "C arguments"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if last := layers.Last("backend", func(p config.Policy) string { return p.Backend }); last.Value != "second" {
		t.Errorf("backend is %q", last.Value)
	}
}

func TestEveryBuiltinPolicyLoads(t *testing.T) {
	names := config.Config{}.PolicyNames()
	if !slices.Contains(names, "workspace") {
		t.Fatalf("the built-in policies are %q", names)
	}
	for _, name := range names {
		if _, err := (config.Config{}).Layers([]string{name}, config.Policy{}); err != nil {
			t.Error(err)
		}
	}
}

// Package profiles_test tries the users' homes through a real cordon.
package profiles_test

import (
	"bufio"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/tests/harness"
)

type site struct {
	*harness.World
	t    *testing.T
	root string
}

const twoPolicies = `[policy.agent]
skills = ["~/skills/helper"]
skill_dirs = [".claude/skills"]
mcp = "mcp.json"
[policy.other]
skills = ["~/skills/other"]
skill_dirs = [".claude/skills"]
mcp = "other.json"
`

func newSite(t *testing.T) *site { return siteOf(t, harness.Ordinary()) }

func siteOf(t *testing.T, account harness.Account) *site {
	s := &site{World: harness.NewWorld(t, account), t: t}
	s.useRoot(s.Path("profiles"))
	s.Configure(twoPolicies)
	for _, name := range []string{"helper", "other", "sibling"} {
		s.Write(s.Home+"/skills/"+name+"/SKILL.md", "text of "+name)
	}
	s.beside("mcp.json", `{"mcpServers": {"db": {"command": "db-for-{user}"}}}`)
	s.beside("other.json", `{"mcpServers": {"docs": {"command": "docs-server"}}}`)
	return s
}

// beside writes a file next to the config.
func (s *site) beside(name, content string) string {
	return s.Write(s.Home+"/.config/cordon/"+name, content)
}

func (s *site) useRoot(root string) {
	s.root = root
	s.setenv("CORDON_PROFILE_ROOT", root)
}

// setenv unsets a variable that gets no value.
func (s *site) setenv(name, value string) {
	s.Env = slices.DeleteFunc(s.Env, func(variable string) bool { return strings.HasPrefix(variable, name+"=") })
	if value != "" {
		s.Env = append(s.Env, name+"="+value)
	}
}

func (s *site) ensure(flags ...string) harness.Result {
	s.t.Helper()
	return s.Run(append([]string{"profile", "ensure", "--user", "alice"}, flags...)...)
}

func asAlice(script string, flags []string) []string {
	return slices.Concat([]string{"run", "--user", "alice"}, flags, []string{"--", "sh", "-c", script})
}

// sh runs a script as alice.
func (s *site) sh(script string, flags ...string) harness.Result {
	s.t.Helper()
	return s.Run(asAlice(script, flags)...)
}

// hold starts a sandbox of alice's. The function runs script in it, and ends it.
func (s *site) hold(script string, flags ...string) func() string {
	s.t.Helper()
	cmd := s.Cordon(asAlice("exec 2>&1; echo ready; read -r line; "+script, flags)...)
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = stdin.Close(); _ = cmd.Wait() })
	output := bufio.NewReader(stdout)
	if line, _ := output.ReadString('\n'); line != "ready\n" {
		s.t.Fatalf("the sandbox said %q", line)
	}
	return func() string {
		_ = stdin.Close()
		rest, _ := output.ReadString(0)
		_ = cmd.Wait()
		return rest
	}
}

func (s *site) names(dir string) string {
	entries, _ := os.ReadDir(s.Path(dir))
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return strings.Join(names, " ")
}

func (s *site) mode(path string) os.FileMode {
	s.t.Helper()
	info, err := os.Lstat(path)
	if err != nil {
		s.t.Fatal(err)
	}
	return info.Mode().Perm()
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

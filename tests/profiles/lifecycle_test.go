package profiles_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/tests/harness"
)

func (s *site) expectWhole() {
	s.t.Helper()
	equal(s.t, "the root", s.names(s.root), ".cordon .gitignore alice")
	equal(s.t, "the home", s.names(s.root+"/alice"), ".claude .mcp.json")
	equal(s.t, "its mode", s.mode(s.root+"/alice"), 0o700)
	equal(s.t, "the skills", s.names(s.root+"/alice/.claude/skills"), "helper")
	equal(s.t, "the skill", s.Read(s.root+"/alice/.claude/skills/helper/SKILL.md"), "text of helper")
	equal(s.t, "the servers", s.Read(s.root+"/alice/.mcp.json"), `{"mcpServers":{"db":{"command":"db-for-alice"}}}`+"\n")
}

func TestFiftyFirstCallsAtOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var calls sync.WaitGroup
	for range 50 {
		cmd := s.Cordon("profile", "ensure", "--user", "alice", "-p", "agent")
		calls.Go(func() {
			if output, err := cmd.CombinedOutput(); err != nil || string(output) != s.root+"/alice\n" {
				t.Errorf("%v: %s", err, output)
			}
		})
	}
	calls.Wait()
	s.expectWhole()
}

func TestConcurrentFirstStartsAllHoldTheManagedEntries(t *testing.T) {
	t.Parallel()
	harness.EachBackend(t, func(t *testing.T, backend string) {
		s := newSite(t)
		var starts sync.WaitGroup
		for range 8 {
			cmd := s.Cordon(asAlice("rm -rf .mcp.json .claude 2>/dev/null; cat .claude/skills/helper/SKILL.md", []string{"-p", "agent", "--backend", backend})...)
			starts.Go(func() {
				if output, err := cmd.CombinedOutput(); err != nil || string(output) != "text of helper" {
					t.Errorf("%v: %s", err, output)
				}
			})
		}
		starts.Wait()
		s.expectWhole()
	})
}

func TestAKillAtAnyPointIsRepaired(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.ensure("-p", "agent").Expect(0)
	began := time.Now()
	s.useRoot(s.Path("timed"))
	s.ensure("-p", "agent").Expect(0)
	const steps = 24
	whole := time.Since(began)
	for step := range steps {
		s.useRoot(s.Path(fmt.Sprint("root", step)))
		for _, policy := range []string{"agent", "other"} { // in the making, and in a change
			cmd := s.Cordon("profile", "ensure", "--user", "alice", "-p", policy)
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			time.Sleep(whole * time.Duration(step) / steps)
			_ = cmd.Process.Kill()
			_ = cmd.Wait()
			s.ensure("-p", "agent").Expect(0)
			s.expectWhole()
		}
	}
}

func TestAProfileThatIsRightIsNotWritten(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	snapshot := func() string {
		var all strings.Builder
		for _, top := range []string{s.root, s.Home + "/.local/state/cordon/places.json"} {
			_ = filepath.WalkDir(top, func(path string, _ fs.DirEntry, _ error) error {
				info, err := os.Lstat(path)
				if err != nil {
					t.Fatal(err)
				}
				fmt.Fprintln(&all, path, info.ModTime(), info.Sys().(*syscall.Stat_t).Ino)
				return nil
			})
		}
		return all.String()
	}
	s.sh("true", "-p", "agent").Expect(0)
	before := snapshot()
	s.sh("true", "-p", "agent").Expect(0)
	s.ensure().Expect(0)
	equal(t, "the files", snapshot(), before)
}

func TestPlanMakesNothingAndAPlainProfileHasNoNestedRule(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Run("plan", "--user", "alice", "-p", "agent").Expect(0, ".mcp.json")
	equal(t, "a root", s.Exists(s.root), false)
	s.ensure().Expect(0)
	equal(t, "the home", s.names(s.root+"/alice"), "")
	var plan struct{ Paths []struct{ Path string } }
	s.Run("plan", "--user", "alice", "--json").Decode(&plan)
	var inRoot []string
	for _, rule := range plan.Paths {
		if strings.HasPrefix(rule.Path, s.root+"/") {
			inRoot = append(inRoot, rule.Path)
		}
	}
	equal(t, "the rules", strings.Join(inRoot, " "), s.root+"/alice")
}

func TestIDs(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const id = "123e4567-e89b-12d3-a456-426614174000"
	for _, spelling := range []string{id, strings.ToUpper(id), "{" + id + "}", "urn:uuid:" + id, strings.ReplaceAll(id, "-", "")} {
		s.Run("profile", "ensure", "--user", spelling).Expect(0, s.root+"/"+id+"\n")
	}
	for _, bad := range []string{"Alice", "..", ".cordon", "a/b", "a b", "-a", "é", "x" + id + "y\n", strings.Repeat("z", 65)} {
		s.Run("profile", "ensure", "--user", bad).Expect(125, "is not a user id")
		s.Run("profile", "rm", "--user", bad).Expect(125, "is not a user id")
	}
	equal(t, "the root", s.names(s.root), ".cordon .gitignore "+id)
}

func TestTheLastNamedPolicyIsRemembered(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Configure(`default_policy = "other"` + "\n" + twoPolicies)
	applied := func(flags ...string) string {
		var plan struct{ Policies []string }
		s.Run(append([]string{"plan", "--json", "--user", "alice"}, flags...)...).Decode(&plan)
		return strings.Join(plan.Policies, " ")
	}
	equal(t, "at first", applied(), "other")
	s.sh("true", "-p", "agent").Expect(0)
	equal(t, "after a start", applied(), "agent")
	equal(t, "with tools", applied("-p", "go"), "agent go")
	s.sh("true", "-p", "go").Expect(0)
	equal(t, "after tools and a plan", applied(), "agent")

	s.Configure("")
	s.sh("true").Expect(125, `last used the policy "agent"`, "-p")
	s.ensure("-p", "claude").Expect(0)
	equal(t, "after an agent's", applied(), "base claude")
}

func TestListAndRemove(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Run("profile", "ls", "--json").Expect(0, "[]")
	s.Run("profile", "ensure", "--user", "bob").Expect(0)
	kept := s.Write("outside/kept", "kept")
	end := s.hold(`mkdir -p go/pkg/mod && echo x > go/pkg/mod/file && ln -s `+filepath.Dir(kept)+` go/pkg/mod/link && chmod 555 go/pkg/mod && chmod 0 go . && echo made`, "-p", "agent")
	var listed []core.Profile
	s.Run("profile", "ls", "--json").Decode(&listed)
	equal(t, "the list", fmt.Sprint(listed), fmt.Sprintf("[{alice %s/alice [agent] [%s/skills/helper] true} {bob %[1]s/bob [] [] false}]", s.root, s.Home))
	s.Run("profile", "rm", "--user", "alice").Expect(125, "is running", "session stop")
	s.expectWholeSkill()
	equal(t, "the script", end(), "made\n")

	s.Run("profile", "rm").Expect(125, "--user")
	s.Run("profile", "rm", "--user", "alice").Expect(0)
	equal(t, "the root", s.names(s.root)+" / "+s.names(s.root+"/.cordon"), ".cordon .gitignore bob / bob")
	equal(t, "a link's target", s.Read(kept), "kept")
	equal(t, "its directory's mode", s.mode(filepath.Dir(kept)), 0o755)
	equal(t, "the skill's source", s.Read(s.Home+"/skills/helper/SKILL.md"), "text of helper")
	s.Run("profile", "rm", "--user", "alice").Expect(125, "no such profile")
	s.Run("profile", "ls").Expect(0, "bob").Lacks("alice")
}

func (s *site) expectWholeSkill() {
	s.t.Helper()
	equal(s.t, "the skill", s.Read(s.root+"/alice/.claude/skills/helper/SKILL.md"), "text of helper")
}

func TestTheFirstFormatIsReadAndANewerOneRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	fixture := func(name string) string {
		text, err := os.ReadFile("testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		return strings.ReplaceAll(string(text), "/TOP", s.Top)
	}
	record, registry := s.root+"/.cordon/alice/record.json", s.Home+"/.local/state/cordon/places.json"
	s.ensure("-p", "agent").Expect(0)
	equal(t, "the record", s.Read(record), fixture("record-v1.json"))
	equal(t, "the registry", s.Read(registry), fixture("places-v1.json"))

	for _, path := range []string{record, registry} {
		old := s.Read(path)
		const newer = `{"policies": 1, "places": 1, "version": 2}`
		s.Write(path, newer)
		s.ensure().Expect(125, path, "format version 2", "newer cordon")
		s.Run("profile", "rm", "--user", "alice").Expect(125, "format version 2")
		equal(t, "the newer file", s.Read(path), newer)
		s.Write(path, "{")
		s.ensure().Expect(125, path, "damaged")
		s.Write(path, old)
	}
	s.expectWhole()
}

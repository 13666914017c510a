package profiles_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cordon/cordon/tests/harness"
)

// vandal tries every plain way to change the managed entries.
const vandal = `exec 2>/dev/null
chmod u+w .mcp.json; echo changed > .mcp.json; echo changed > new; mv -f new .mcp.json; rm -f .mcp.json new
echo changed > .claude/skills/helper/SKILL.md; touch .claude/skills/helper/added; rm -f .claude/skills/helper; mkdir .claude/skills/own
mv .claude/skills .claude/moved; mv .claude moved; chmod u+w "$CORDON_MCP_FILE"; echo changed > "$CORDON_MCP_FILE"
`

func TestManagedEntriesAreReadOnlyFromTheFirstStartOn(t *testing.T) {
	t.Parallel()
	harness.EachAccount(t, func(t *testing.T, account harness.Account) {
		harness.EachBackend(t, func(t *testing.T, backend string) {
			s := siteOf(t, account)
			script := vandal + `cat ` + s.Home + `/skills/sibling/SKILL.md; ls ` + s.Home + `/skills
				echo mine > .claude/notes && cat .claude/notes .claude/skills/helper/SKILL.md "$CORDON_MCP_FILE"`
			s.sh(script, "-p", "agent", "--backend", backend).Expect(0, "mine", "text of helper", "db-for-alice").Lacks("sibling", "changed")
			s.expectWhole()
			equal(t, "the source", s.names(s.Home+"/skills/helper"), "SKILL.md")

			// Not even a grant of all around it makes the source writable.
			s.sh(`touch .claude/skills/helper/added `+s.Home+`/skills/added`, "--rw", s.Home+"/skills", "--backend", backend).Expect(1)
			equal(t, "the source", s.names(s.Home+"/skills/helper"), "SKILL.md")
			equal(t, "a file beside it", s.Exists(s.Home+"/skills/added"), true)
		})
	})
}

func TestUpdatesFlowThroughAndTheVariableOverrides(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	end := s.hold("cat .claude/skills/helper/SKILL.md", "-p", "agent")
	s.Write(s.Home+"/skills/helper/SKILL.md", "new text")
	equal(t, "the skill", end(), "new text")
	s.setenv("CORDON_SKILL_SOURCE", s.Home+"/skills/other/:"+s.Home+"/skills/sibling")
	equal(t, "the skills", s.sh("cat .claude/skills/*/SKILL.md").Expect(0).Stdout, "text of othertext of sibling")
}

func TestEachStartFollowsThePolicyAndKeepsTheUsersFiles(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	home := s.root + "/alice"
	s.sh(`mkdir -p .claude/skills/own .claude/skills/helper; echo my-skill > .claude/skills/helper/SKILL.md; echo my-servers > .mcp.json; echo kept > notes`).Expect(0)
	s.ensure("-p", "agent").Expect(0, "moved a file")
	s.expectWholeSkill()
	s.sh("cat displaced-*-helper/SKILL.md displaced-*-mcp.json && rm -r displaced-*").Expect(0, "my-skill", "my-servers")

	s.ensure("-p", "other").Expect(0).Lacks("moved")
	equal(t, "the skills", s.names(home+"/.claude/skills"), "other own")
	equal(t, "the new server", strings.Contains(s.Read(home+"/.mcp.json"), "docs-server"), true)
	s.sh("mkdir .claude/skills/more", "-p", "base").Expect(0)
	equal(t, "the skills", s.names(home+"/.claude/skills"), "more own")
	equal(t, "the home", s.names(home), ".claude notes")
	equal(t, "the records", s.names(s.root+"/.cordon/alice"), "live record.json")
}

func TestALiveSandboxIsNeverStripped(t *testing.T) {
	t.Parallel()
	harness.EachBackend(t, func(t *testing.T, backend string) {
		s := newSite(t)
		end := s.hold(`cat .claude/skills/helper/SKILL.md .mcp.json "$CORDON_MCP_FILE"`, "-p", "agent", "--backend", backend)
		s.sh(`cat .claude/skills/helper/SKILL.md .claude/skills/other/SKILL.md "$CORDON_MCP_FILE"`, "-p", "other", "--backend", backend).
			Expect(1, "text of other", "docs-server").Lacks("text of helper")
		s.sh(vandal+"echo ran", "-p", "base", "--backend", backend).Expect(0, "ran")
		s.setenv("CORDON_SKILL_SOURCE", filepath.Dir(s.Write("elsewhere/helper/SKILL.md", "another helper")))
		s.ensure("-p", "agent").Expect(125, "a running sandbox")
		servers := `{"mcpServers":{"db":{"command":"db-for-alice"}}}` + "\n"
		equal(t, "what the live one has", end(), "text of helper"+servers+servers)

		s.setenv("CORDON_SKILL_SOURCE", "")
		s.ensure("-p", "agent").Expect(0)
		s.expectWhole()
	})
}

func TestTheHostFollowsNoPlantedLink(t *testing.T) {
	t.Parallel()
	for name, plant := range map[string]string{
		"parent":    `ln -s $OUT .claude`,
		"directory": `mkdir .claude; ln -s $OUT .claude/skills`,
		"skill":     `mkdir -p .claude/skills; ln -s $OUT .claude/skills/helper`,
		"file":      `ln -s $OUT/file .mcp.json; ln -s $OUT/file .cordon-new`,
		"dangling":  `ln -s $OUT/new .mcp.json; ln -s $OUT/new .claude`,
		"pipe":      `mkfifo .mcp.json .claude`,
		"closed":    `mkdir -p .claude/skills; chmod 0 .claude/skills .claude .`,
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			outside := filepath.Dir(s.Write("outside/file", "outside text"))
			s.sh(plant, "--env", "OUT="+outside).Expect(0)
			s.sh(vandal+`cat `+outside+`/file; rm -rf displaced-*; cat .mcp.json`, "-p", "agent").Expect(0, "db-for-alice").Lacks("outside text")
			s.expectWhole()
			equal(t, "outside", s.names(outside)+s.Read(outside+"/file"), "fileoutside text")
		})
	}
	t.Run("on removal", func(t *testing.T) {
		s := newSite(t)
		s.ensure("-p", "agent").Expect(0)
		link := s.Symlink(s.Home+"/skills/helper", "outside/skills/helper")
		if err := os.RemoveAll(s.root + "/alice/.claude"); err != nil {
			t.Fatal(err)
		}
		s.Symlink(s.Path("outside"), s.root+"/alice/.claude")
		s.ensure("-p", "base").Expect(0)
		equal(t, "the link outside", s.Exists(link), true)
	})
	t.Run("the home itself", func(t *testing.T) {
		s := newSite(t)
		s.Run("profile", "ensure", "--user", "bob").Expect(0)
		s.Symlink(s.Work, s.root+"/alice")
		s.sh("touch made", "-p", "agent").Expect(125, "is a link")
		equal(t, "its target", s.names(s.Work), "")
	})
}

func TestAStartFailsOnWhatCannotBeResolved(t *testing.T) {
	t.Parallel()
	const token = "sbp_0123456789abcdef0123456789abcdef01234567"
	for name, c := range map[string]struct{ policy, servers, want string }{
		"skill":       {`skills = ["~/skills/missing"]`, ``, "config.toml:3: cannot find the skill"},
		"skill file":  {`skills = ["~/skills/helper/SKILL.md"]`, ``, "is not a directory"},
		"skill dir":   {"skills = [\"~/skills/helper\"]\nskill_dirs = [\"../bob\"]", ``, "not a path inside the profile"},
		"seed":        {`seeds = {"/etc/x" = ""}`, ``, "not a path inside the profile"},
		"not passed":  {``, `"db": {"command": "db", "args": ["${OUTSIDE}"]}`, "${OUTSIDE}"},
		"not set":     {`env = ["UNSET"]`, `"db": {"command": "db", "env": {"A": "${UNSET}"}}`, "${UNSET}"},
		"server":      {`require_tools = ["mcp__supabase__execute_sql"]`, `"db": {"command": "db"}`, `no MCP server "supabase"`},
		"tool's name": {`require_tools = ["execute_sql"]`, ``, "mcp__SERVER__TOOL"},
		"secret":      {``, `"db": {"command": "db", "args": ["--access-token", "` + token + `"]}`, "credentials"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.setenv("OUTSIDE", "set")
			s.Configure("[policy.agent]\nmcp = \"mcp.json\"\n" + c.policy)
			s.beside("mcp.json", `{"mcpServers": {`+c.servers+`}}`)
			s.sh("echo has-run", "-p", "agent").Expect(125, c.want).Lacks("has-run", token)
			equal(t, "a profile", s.Exists(s.root+"/alice"), false)
		})
	}
}

package profiles_test

import (
	"path/filepath"
	"testing"

	"github.com/cordon/cordon/tests/harness"
)

const echoAgent = "#!/bin/sh\necho \"agent got $*\"\n"

func TestAnAgentRunsFromWherePeopleInstallIt(t *testing.T) {
	t.Parallel()
	for name, install := range map[string]func(s *site){
		"own installer": func(s *site) {
			s.Symlink(s.Write(s.Home+"/.local/share/claude/versions/1.0.0", echoAgent), s.Home+"/.local/bin/claude")
		},
		"nvm": func(s *site) {
			prefix := s.Home + "/.nvm/versions/node/v22.0.0"
			s.Write(prefix+"/bin/fakenode", "#!/bin/sh\nscript=$1; shift; . \"$(dirname \"$script\")/../lib/node_modules/dependency/main\"\n")
			s.Write(prefix+"/lib/node_modules/dependency/main", echoAgent)
			s.Write(prefix+"/lib/node_modules/@anthropic-ai/claude-code/cli.js", "#!/usr/bin/env fakenode\n")
			s.Symlink("../lib/node_modules/@anthropic-ai/claude-code/cli.js", prefix+"/bin/claude")
			s.setenv("PATH", prefix+"/bin:/usr/bin:/bin")
		},
	} {
		t.Run(name, func(t *testing.T) {
			harness.EachBackend(t, func(t *testing.T, backend string) {
				s := newSite(t)
				s.setenv("PATH", s.Home+"/.local/bin:/usr/bin:/bin")
				install(s)
				login := s.Write(s.Home+"/.claude/.credentials.json", "the-operators-login") + " " + s.Write(s.Home+"/.claude.json", "the-operators-login")
				s.Run("run", "--user", "alice", "-p", "claude", "--backend", backend).Expect(0, "agent got --mcp-config", "--strict-mcp-config")
				s.sh("sh -lc 'claude hello'; cat "+login, "--backend", backend).Expect(1, "--strict-mcp-config", " hello").Lacks("the-operators-login")
			})
		})
	}
}

func TestALinkOnPathThatASandboxMadeOpensNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	target := s.Write("other/node_modules/tool/cli", echoAgent)
	s.Write("other/node_modules/tool/data", "other-projects-data")
	read := "cat " + filepath.Dir(target) + "/data"
	s.setenv("PATH", s.Work+"/bin:"+s.Path("bin")+":/usr/bin:/bin")
	s.Run("run", "--", "sh", "-c", "mkdir bin; ln -s "+target+" bin/claude").Expect(0)
	s.Run("run", "-p", "claude", "--", "sh", "-c", read).Expect(1).Lacks("other-projects-data")
	s.Run("run", "--", "rm", "bin/claude").Expect(0)
	s.Symlink(target, "bin/claude")
	s.Run("run", "-p", "claude", "--", "sh", "-c", read).Expect(0, "other-projects-data")
}

func TestWrappersAndSeedsServeAnyProgram(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Configure(`[policy.tool]
seeds = { ".config/tool/settings" = "for {user}" }
wrappers = { tool = 'exec "$program" --first "$@"' }`)
	s.sh("tool", "-p", "tool").Expect(127, "tool was not on PATH")
	program := s.Write("it's here/tool", echoAgent)
	s.setenv("PATH", filepath.Dir(program)+":/usr/bin:/bin")
	s.sh("tool second; cat .config/tool/settings; echo changed > .config/tool/settings").Expect(0, "agent got --first second", "for alice")
	s.Run("run", "--user", "alice", "--", program, "by path").Expect(0, "agent got --first by path")
	s.sh(`cat .config/tool/settings; chmod u+w "$(command -v tool)"; echo 'echo replaced' > "$(command -v tool)"; tool`).
		Expect(0, "changed", "agent got --first").Lacks("replaced")
}

func TestAnAgentsPolicyKeepsTheWorkspaceOnlyForItsOwner(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Configure("[policy.agent]\nextends = [\"claude\"]")
	file := s.Write(s.Work+"/file", "project text")
	s.Run("run", "-p", "claude", "--", "sh", "-c", "cat file && touch made").Expect(0, "project text")
	s.Run("run", "-p", "agent", "--", "cat", file).Expect(1).Lacks("project text")
	s.sh("cat "+file, "-p", "claude").Expect(1).Lacks("project text")
}

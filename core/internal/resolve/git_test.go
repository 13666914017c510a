package resolve

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/core/internal/resolve/gitconfig"
)

func TestTheRepositoryAroundTheWorkingDirectory(t *testing.T) {
	s := newSite(t, append(repository("work/.git"), "work/sub/")...)
	s.Dir += "/sub"
	s.closesNothingInAGrant(s.expect(nothing, "work/sub/x:rw", "work/x:ro", "work/.git/index:rw", "work/.git/config:ro", "work/.git/hooks/x:ro"))
	s.expect(grant("../..:ro"), "work/.git/index:rw")

	// What the person wrote has the last word.
	s.expect(grant(".:ro"), "work/.git/index:ro")
	s.expect(grant("..:ro"), "work/.git/index:ro")
	s.expect(grant("..:rw"), "work/x:rw", "work/.git/config:ro")
	s.expect(config.Policy{ReadOnly: []string{".."}}, "work/.git/index:ro")
	s.expect(deny(".."), "work/x", "work/.git/index")
	s.expect(deny("../../wor?"), "work/x", "work/.git/index")

	s.Named = true
	s.expect(nothing, "work/sub/x:rw", "work/x", "work/.git/index")
}

func TestNoRepositoryThatHoldsSecretsIsOpened(t *testing.T) {
	for _, top := range []string{".", "home", "home/.config"} {
		s := newSite(t, append(repository(top+"/.git"), "home/.config/editor/")...)
		s.Dir = s.Home + "/.config/editor"
		s.expect(nothing, "home/.config/editor:rw", "home/.config/x", top+"/.git/HEAD")
	}
	s := newSite(t, append(repository("work/.git"), "work/sub/")...)
	s.must(os.Chmod(s.Dir, 0o777|os.ModeSticky))
	s.Dir += "/sub"
	s.expect(nothing, "work/x", "work/.git/HEAD")
}

func TestADotGitOpensOnlyARepositoryThatPointsBack(t *testing.T) {
	other := append(repository("other/.git"), "other/.git/worktrees/w/commondir=../..\n", "other/.git/worktrees/w/gitdir=@/linked/.git\n", "linked/.git=gitdir: ../other/.git/worktrees/w\n")
	other = slices.Concat(other, repository("other/.git/modules/m"), []string{"other/.git/modules/m/config=[core]\nworktree = ../../../m\n", "other/m/.git=gitdir: ../.git/modules/m\n"})
	for _, claim := range [][]string{
		{"work/.git=gitdir: @/other/.git"},
		{"work/.git=gitdir: @/other/.git/worktrees/w"},
		{"work/.git=gitdir: @/other/.git/modules/m"},
		{"work/.git->@/other/.git"},
		{"work/.git->@/linked/.git"},
		append(repository("work/.git"), "work/.git/commondir=@/other/.git"),
		{"work/.git=gitdir: x", "work/x/gitdir=@/work/.git", "work/x/commondir=@/other/.git"},
	} {
		newSite(t, slices.Concat(other, claim)...).expect(nothing, "other/.git/HEAD", "other/.git/modules/m/HEAD", "other/.git/worktrees/w/HEAD")
	}
	s := newSite(t, other...)
	s.Dir = s.top + "/linked"
	s.expect(nothing, "other/.git/objects:rw", "other/.git/worktrees/w/index:rw", "other/.git/worktrees/w/commondir:ro", "other/.git/config:ro", "other/x", "linked/.git:ro")
	s.Dir = s.top + "/other/m"
	s.expect(nothing, "other/.git/modules/m/index:rw", "other/.git/modules/m/config:ro", "other/.git/HEAD")
}

func TestWhatGitObeysIsReadOnly(t *testing.T) {
	s := newSite(t, slices.Concat(repository("work/.git"), repository("work/old/.git"), []string{
		"work/.git/config=[includeIf \"onbranch:x\"]\npath = ../shared\n[include]\npath = config\npath = /dev/null\n",
		"work/shared=[core]\nhooksPath = .husky\nhooksPath = /dev/null\n",
		"home/.gitconfig=[include]\npath = @/work/mine\n[core]\nhooksPath = everywhere\n",
		"work/.gitmodules=[submodule \"old\"]\npath = old\n",
		// Neither a missing HEAD nor a decoy above it hides a submodule.
		"work/.git/modules/a/b/config=[core]\nworktree = ../../../../b\n", "work/.git/modules/a/config", "work/.git/modules/a/objects/", "work/b/.git=gitdir: ../.git/modules/a/b",
		"work/.git/worktrees/w/commondir=../..", "work/.git/worktrees/w/gitdir=@/work/w/.git", "work/w/.git=gitdir: @/work/.git/worktrees/w",
	})...)
	s.closesNothingInAGrant(s.expect(nothing,
		"work/.git/config:ro", "work/.git/commondir:ro", "work/.git/config.worktree:ro", "work/.git/hooks/x:ro", "work/shared:ro", "work/.husky/x:ro",
		"work/mine:ro", "work/everywhere/x:ro", "work/old/.git/config:ro", "work/.git/modules/a/b/hooks/x:ro", "work/b/.git:ro",
		"work/.git/worktrees/w/config.worktree:ro", "work/.git/worktrees/w/gitdir:ro", "work/w/.git:ro", "work/w/.husky/x:ro",
		"work/.git/worktrees/w/index:rw", "work/.git/index:rw", "work/new/.git:rw", "/dev/null:rw"))
}

func TestANestedDotGitHidesNoRepositoryAroundIt(t *testing.T) {
	s := newSite(t, append(repository("home/project/.git"), "home/project/sub/.git/")...)
	s.Dir = s.Home + "/project/sub"
	s.expect(grant("home:rw"), "home/project/.git/config:ro", "home/project/.git/index:rw")
}

func (s *site) gitSettings(extra config.Policy) []gitconfig.Setting {
	resolved := s.expect(extra)
	return gitconfig.Parse(resolved.Files[lookup(resolved.Env, "GIT_CONFIG_SYSTEM")])
}

func TestConditionalIncludes(t *testing.T) {
	for condition, applies := range map[string]bool{
		"gitdir:@/work/": true, "gitdir:work/.git": true, "gitdir:~/link/": true, "gitdir/i:WORK/": true, "gitdir:./link/": true,
		"onbranch:ma*": true, "hasconfig:remote.*.url:https://example.com/**": true,
		"gitdir:~/": false, "gitdir:@/work": false, "onbranch:main/": false, "hasconfig:remote.*.url:ssh://**": false, "other:x": false,
	} {
		s := newSite(t, append(repository("work/.git"), "work/.git/config=[remote \"o\"]\nurl = https://example.com/a/b\n", "home/link->@/work",
			"home/.gitconfig=[user]\nemail = own\n[includeIf \""+condition+"\"]\npath = job\n", "home/job=[user]\nemail = job\n")...)
		if got := gitconfig.Last(s.gitSettings(nothing), "user.email"); (got == "job") != applies {
			t.Errorf("%s: the address is %q", condition, got)
		}
	}
}

func TestOnlyHarmlessSettingsComeAlong(t *testing.T) {
	s := newSite(t, "home/.gitconfig=[user]\nname = A\n[safe]\ndirectory = ~/x\n[http]\nextraHeader = secret\n[alias]\nx = secret\n[core]\nexcludesFile = ~/.gitignore\n",
		"home/.gitignore->letter", "home/letter=secret")
	want := []gitconfig.Setting{{Key: "user.name", Value: "A"}, {Key: "safe.directory", Value: s.Home + "/x"}}
	if got := s.gitSettings(nothing); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	for _, content := range s.expect(nothing).Files {
		if strings.Contains(content, "secret") {
			t.Errorf("the sandbox gets %q", content)
		}
	}
	if got := s.gitSettings(deny("~/.gitconfig")); got != nil {
		t.Errorf("a denied file gave %q", got)
	}
	if s.Named = true; s.gitSettings(nothing) != nil {
		t.Error("a named user got the operator's settings")
	}
}

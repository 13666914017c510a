package resolve

import (
	"strings"
	"testing"

	"github.com/cordon/cordon/core/config"
)

func (s *site) setPath(dirs ...string) {
	s.Environ = append(s.Environ, "PATH="+s.top+"/"+strings.Join(dirs, ":"+s.top+"/"))
}

func TestToolchainsYield(t *testing.T) {
	s := newSite(t, "home/.cargo/bin/cargo", "home/.rustup/toolchains/", "home/node/bin/", "home/node/lib/node_modules/", "home/node/include->@/home/letters", "home/letters/")
	s.setPath("home/.cargo/bin", "home/node/bin")
	s.closesNothingInAGrant(s.expect(nothing, "home/.cargo/bin:ro", "home/.cargo/x", "home/.rustup:ro", "home/node/lib:ro", "home/node/etc", "home/letters"))
	s.expect(deny("~/.cargo"), "home/.cargo/bin", "home/.rustup:ro")
	s.expect(deny("~/.c*"), "home/.cargo/bin")
	s.expect(config.Policy{Private: []string{"~/node"}}, "home/node/bin", "home/node/lib")
	s.expect(grant("home:rw"), "home/.cargo/bin:ro", "home/.rustup:rw")
}

func TestLinksAmongProgramsOpenOnlyPrograms(t *testing.T) {
	s := newSite(t, "home/.ssh/key", "home/letters/", "home/tools/run", "home/tools/notes", "work/bin->@/home/private/bin", "home/private/bin/",
		"home/.local/bin/key->@/home/.ssh/key", "home/.local/bin/letters->@/home/letters", "home/.local/bin/run->@/home/tools/run",
		"home/.local/bin/tool->@/venv/bin/tool", "venv/bin/tool", "venv/pyvenv.cfg", "venv/lib/", "venv/bin/python->@/python/bin/python3", "python/bin/python3", "python/lib/")
	s.setPath("work/bin")
	s.closesNothingInAGrant(s.expect(nothing, "home/tools/run:ro", "venv/lib:ro", "python/lib:ro", "home/tools/notes", "home/.ssh/key", "home/letters", "home/private/bin"))
}

func TestCargosConfigIsOpenedOnlyWithoutALogin(t *testing.T) {
	s := newSite(t, "home/app/", "home/.cargo/config.toml=[build]\njobs = 2\n")
	s.Dir = s.Home + "/app"
	s.expect(nothing, "home/.cargo/config.toml:ro")
	s.make("home/.cargo/config.toml=[registry]\ntoken = \"dummy\"\n")
	s.expect(nothing, "home/.cargo/config.toml")
}

func TestGoModulesOfTheHost(t *testing.T) {
	s := newSite(t, "home/go/pkg/mod/cache/download/")
	s.expect(nothing, "home/go/pkg/mod/cache/download")
	s.make("work/go.mod")
	s.expect(nothing, "home/go/pkg/mod/cache/download:ro", "home/go/pkg/mod/cache/vcs")
	for want, extra := range map[string]config.Policy{
		"file://": nothing, "https://proxy.golang.org|file://": {Extends: []string{"go"}}, "off": {Env: []string{"GOPROXY=off"}},
	} {
		if got := lookup(s.expect(extra).Env, "GOPROXY"); !strings.HasPrefix(got, want) {
			t.Errorf("GOPROXY is %q, want %s...", got, want)
		}
	}
	if got := lookup(s.expect(deny("~/go")).Env, "GOPROXY"); got != "" {
		t.Errorf("a denied cache is offered as %q", got)
	}
	s.make("home/.config/go/env=GOPRIVATE=example.com\n")
	s.expect(nothing, "home/go/pkg/mod/cache/download")
	if lookup(s.expect(grant("~/go/pkg/mod/cache/download:ro")).Env, "GOPROXY") == "" {
		t.Error("a granted cache of private modules is not offered")
	}
}

func TestPathListsNoClosedDirectory(t *testing.T) {
	s := newSite(t, "home/closed/", "home/some/program")
	s.setPath("home/closed", "work/later", "home/some")
	if got, want := lookup(s.expect(grant("~/some/program:ro")).Env, "PATH"), s.Dir+"/later:"+s.Home+"/some"; got != want {
		t.Errorf("PATH is %s, want %s", got, want)
	}
	if s.Unconfined = true; lookup(s.expect(nothing).Env, "PATH") != lookup(s.Environ, "PATH") {
		t.Error("PATH changed though nothing is confined")
	}
}

func TestWhatOnlyLooksLikeAToolchainStaysClosed(t *testing.T) {
	s := newSite(t, append(repository("work/.git"), "work/sub/", "service/bin/", "service/pkg/tool/", "home/.local/bin/",
		"home/.local/share/uv/tools->@/letters", "letters/", "work/bin->@/other/bin", "other/bin/")...)
	s.Dir += "/sub"
	s.setPath("service/bin", "work/bin")
	s.expect(nothing, "service/bin:ro", "service/.env", "letters", "other/bin")
}

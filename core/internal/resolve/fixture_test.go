package resolve

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/sdk/policy"
)

// site is a scratch tree with a home, and a working directory beside it.
type site struct {
	Input
	top string
	tb  testing.TB
}

func newSite(tb testing.TB, files ...string) *site {
	top := Real(tb.TempDir())
	s := &site{top: top, tb: tb, Input: Input{
		Place: Place{User: "default", Profile: top + "/profile", Home: top + "/home", Dir: top + "/work"},
		Temp:  top + "/temp", Environ: []string{"GIT_CONFIG_NOSYSTEM=1"},
	}}
	s.make("home/", "work/", "profile/")
	s.make(files...)
	return s
}

// make takes "DIR/", "FILE", "FILE=CONTENT" and "LINK->TARGET", where @ is the top.
func (s *site) make(files ...string) {
	s.tb.Helper()
	for _, file := range files {
		name, content, _ := strings.Cut(strings.ReplaceAll(file, "@/", s.top+"/"), "=")
		name, target, isLink := strings.Cut(s.top+"/"+name, "->")
		s.must(os.MkdirAll(filepath.Dir(name), 0o755))
		if isLink {
			s.must(os.Symlink(target, name))
		} else if !strings.HasSuffix(name, "/") {
			s.must(os.WriteFile(name, []byte(content), 0o755))
		}
	}
}

func (s *site) must(err error) {
	s.tb.Helper()
	if err != nil {
		s.tb.Fatal(err)
	}
}

// try resolves the workspace policy with these additions.
func (s *site) try(extra config.Policy) (*Resolved, error) {
	var err error
	s.Layers, err = config.Config{}.Layers([]string{"workspace"}, extra)
	s.must(err)
	return Resolve(s.Input)
}

// expect checks the access to paths, given as "PATH:rw", "PATH:ro" or "PATH" if closed.
func (s *site) expect(extra config.Policy, want ...string) *Resolved {
	s.tb.Helper()
	resolved, err := s.try(extra)
	s.must(err)
	s.check(resolved, want...)
	return resolved
}

func (s *site) check(resolved *Resolved, want ...string) {
	s.tb.Helper()
	for _, text := range want {
		path, access := config.SplitAccess(text)
		if got := resolved.Policy.Paths.Access(absolute(s.top, path)); got != access {
			s.tb.Errorf("%s is %s, want %s", path, got, access)
		}
	}
}

func (s *site) refuses(extra config.Policy, message string) {
	s.tb.Helper()
	if _, err := s.try(extra); err == nil || !strings.Contains(err.Error(), message) {
		s.tb.Errorf("%q %q %q: got %v, want an error with %q", extra.Grants, extra.Deny, extra.Private, err, message)
	}
}

// closesNothingInAGrant checks that no backend would have to watch reads.
func (s *site) closesNothingInAGrant(resolved *Resolved) {
	s.tb.Helper()
	for _, rule := range resolved.Policy.Paths {
		if rule.Access == policy.Closed {
			s.tb.Errorf("%s is closed beneath a grant", rule.Path)
		}
	}
}

func deny(paths ...string) config.Policy  { return config.Policy{Deny: paths} }
func grant(paths ...string) config.Policy { return config.Policy{Grants: paths} }

var nothing config.Policy

// repository lists the files of an empty repository with this git directory.
func repository(gitDir string) []string {
	return []string{gitDir + "/HEAD=ref: refs/heads/main\n", gitDir + "/objects/", gitDir + "/hooks/", gitDir + "/config"}
}

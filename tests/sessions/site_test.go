// Package sessions_test drives sessions through the command line and the Go API, on
// tmux servers of its own. To try another tmux, put it first on PATH.
package sessions_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cordon/cordon/core/session"
	"github.com/cordon/cordon/plugins/builtin"
	"github.com/cordon/cordon/sdk/testenv"
	"github.com/cordon/cordon/tests/harness"
)

func TestMain(m *testing.M) {
	builtin.Init()
	os.Exit(m.Run())
}

// site is a world with a tmux server of its own.
type site struct {
	*harness.World
	t       *testing.T
	program string
}

// newSite uses the backend for every session; the rest of the config follows it.
func newSite(t *testing.T, backend, config string) *site {
	t.Parallel()
	return siteFor(t, harness.Ordinary(), backend, config)
}

func siteFor(t *testing.T, account harness.Account, backend, config string) *site {
	program := testenv.Need(t, "tmux")
	if backend != "none" {
		harness.NeedBackend(t, backend)
	}
	s := &site{harness.NewWorld(t, account), t, program}
	s.Env = append(s.Env, "PATH="+filepath.Dir(program)+":/usr/bin:/bin", "SHELL=/bin/sh")
	s.Configure("backend = '" + backend + "'\n" + config)
	t.Cleanup(func() {
		server := s.tmux("display-message", "-p", "#{pid}")
		if pid, _ := strconv.Atoi(strings.TrimSpace(server.Stdout)); pid > 1 {
			left := harness.Descendants(pid, "")
			s.tmux("kill-server")
			s.awaitEnd(left)
		}
	})
	return s
}

// confined names a backend that confines, for tests in which it does not matter which.
func confined() string { return harness.Backends()[0] }

func (s *site) tmux(args ...string) harness.Result {
	s.t.Helper()
	return s.Finish(s.Command(s.program, args...))
}

// session runs a subcommand of cordon session for a user.
func (s *site) session(verb, user string, args ...string) harness.Result {
	s.t.Helper()
	return s.Run(slices.Concat([]string{"session", verb, "--user", user}, args)...)
}

// start runs a shell script in a session, and returns the session's name.
func (s *site) start(user, script string, flags ...string) string {
	s.t.Helper()
	return strings.TrimSpace(s.session("start", user, append(flags, "--", "sh", "-c", script)...).Expect(0).Stdout)
}

func (s *site) exec(user, script string) harness.Result {
	s.t.Helper()
	return s.Run("exec", "--user", user, "--", "sh", "-c", script)
}

func (s *site) await(user, pattern string) {
	s.t.Helper()
	if r := s.session("wait", user, "--pattern", pattern, "--timeout", "60s"); r.Status != 0 {
		s.t.Fatalf("%q is not on the screen: %s\n%s", pattern, r.Stderr, s.session("capture", user).Stdout)
	}
}

// awaitShown is await for a pane that holds no session.
func (s *site) awaitShown(target, text string) {
	s.t.Helper()
	var screen string
	defer func() {
		if s.t.Failed() {
			s.t.Logf("%s shows: %q", s.tmux("list-panes", "-a").Stdout, screen)
		}
	}()
	harness.Eventually(s.t, text, func() bool {
		screen = s.tmux("capture-pane", "-p", "-S", "-1", "-t", target).Stdout
		return strings.Contains(screen, text)
	})
}

func (s *site) list() (infos []session.Info) {
	s.t.Helper()
	s.Run("session", "ls", "--json").Decode(&infos)
	return infos
}

func (s *site) profile(user string) string { return s.Home + "/.local/state/cordon/profiles/" + user }

// awaitFile returns the content of a file in a profile, once that ends in a line end.
func (s *site) awaitFile(user, name string) (content string) {
	s.t.Helper()
	harness.Eventually(s.t, "the file "+name, func() bool {
		content = s.Read(s.profile(user) + "/" + name)
		return strings.HasSuffix(content, "\n")
	})
	return content
}

// format asks tmux about a target.
func (s *site) format(target, format string) string {
	s.t.Helper()
	return strings.TrimSpace(s.tmux("display-message", "-p", "-t", target, format).Expect(0).Stdout)
}

func (s *site) pid(target, format string) int {
	s.t.Helper()
	pid, err := strconv.Atoi(s.format(target, format))
	if err != nil || pid <= 1 {
		s.t.Fatalf("%s of %s is no process", format, target)
	}
	return pid
}

func (s *site) awaitEnd(processes []harness.Process) {
	s.t.Helper()
	for _, p := range processes {
		harness.Eventually(s.t, "the end of "+p.Command, func() bool { return !p.Alive() })
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.200q, want %.200q", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

package sessions_test

import (
	"runtime"
	"testing"

	"github.com/cordon/cordon/tests/harness"
)

const withExchange = "default_policy = 'p'\n[policy.p]\nexchange = '~/answers/{user}'\n"

func TestWaitingForAFile(t *testing.T) {
	s := newSite(t, confined(), withExchange)
	s.start("alice", `cd "$CORDON_EXCHANGE"; read -r line; { echo first; sleep 1; echo second; } > answer; touch empty`)
	s.session("wait", "alice", "--file", "answer", "--timeout", "100ms").Expect(124, "timed out")
	s.session("wait", "alice", "--timeout", "100ms").Expect(124)
	s.session("wait", "alice", "--pattern", "x", "--timeout", "100ms").Expect(124)
	s.session("wait", "alice", "--pattern", "(").Expect(125, "--pattern")
	s.session("send", "alice", "go").Expect(0)
	if runtime.GOOS != "linux" { // only Linux tells that a file is still open
		s.session("wait", "alice").Expect(0)
	}
	equal(t, "the answer", s.session("wait", "alice", "--file", "answer", "--print").Expect(0).Stdout, "first\nsecond\n")
	s.session("wait", "alice", "--file", "never").Expect(125, "no session is running")
	s.session("wait", "alice", "--file", "empty").Expect(0, s.Home+"/answers/alice/empty\n")

	s.start("bob", "true", "-p", "base")
	s.session("wait", "bob", "--file", "answer").Expect(125, "no exchange directory")
}

func TestOnlyPlainFilesAreRead(t *testing.T) {
	s := newSite(t, "none", withExchange)
	secret := s.Write(s.Home+"/secret", "operator-secret")
	s.start("alice", "exec sleep 600")
	s.exec("alice", `set -e; cd "$CORDON_EXCHANGE"; mkdir dir; echo fine > dir/plain; mkfifo pipe; ln -s dir/plain inner
		ln -s `+secret+` link; ln -s `+s.Home+` home; ln `+secret+` hard; dd if=/dev/null of=huge bs=1 seek=100000000`).Expect(0)
	read := func(name string) harness.Result {
		return s.session("wait", "alice", "--file", name, "--print", "--timeout", "30s").Lacks("operator-secret")
	}
	read("dir/plain").Expect(0, "fine")
	for _, name := range []string{"link", "inner", "home/secret", "hard", "pipe", "dir"} {
		read(name).Expect(125, "no regular file")
	}
	for _, name := range []string{"../../secret", secret, ""} {
		read(name).Expect(125, "not inside the exchange directory")
	}
	read("huge").Expect(125, "larger than the limit")
	s.exec("alice", `mv "$CORDON_EXCHANGE" ~/moved && ln -s ~/moved "$CORDON_EXCHANGE"`).Expect(0)
	read("dir/plain").Expect(125, "no regular file")
}

func TestExecRunsInTheLiveSandbox(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, backend string) {
		t.Parallel()
		harness.EachAccount(t, func(t *testing.T, account harness.Account) {
			s := siteFor(t, account, backend, "")
			secret := s.Write(s.Home+"/secret", "operator-secret")
			s.start("alice", `echo $$ > "$TMPDIR/pid"; echo up; exec sleep 600`, "--env", "A=set")
			s.await("alice", "up")
			s.exec("alice", `kill -0 "$(cat "$TMPDIR/pid")" && echo "same sandbox, $A"; cat `+secret+"; exit 9").
				Expect(9, "same sandbox, set").Lacks("operator-secret")
			s.Run("exec", "--user", "alice", "--", "no-such-program").Expect(127)
			s.Run("exec", "--user", "alice", "--timeout", "100ms", "--", "sleep", "600").Expect(124)
			s.exec("bob", "true").Expect(125, "cordon session start --user bob")
			s.exec("alice", `kill "$(cat "$TMPDIR/pid")"`)
			s.session("wait", "alice").Expect(128 + 15)
		})
	})
}

func TestARestartFollowsNoLinkInPlaceOfTheExchange(t *testing.T) {
	s := newSite(t, confined(), "default_policy = 'p'\n[policy.p]\nexchange = '{profile}/box/out'\n")
	s.Write(s.Home+"/papers/out/answer", "operator-secret")
	s.Run("profile", "ensure", "--user", "alice", "-p", "base").Expect(0)
	s.Mkdir(s.profile("alice") + "/box/out")
	s.start("alice", "echo fine > box/out/answer", "-p", "p")
	s.session("wait", "alice", "--file", "answer", "--print").Expect(0, "fine")
	s.session("wait", "alice").Expect(0)
	s.Finish(s.Command("mv", s.profile("alice")+"/box", s.Work)).Expect(0)
	s.Symlink(s.Home+"/papers", s.profile("alice")+"/box")
	s.session("start", "alice", "--", "true")
	s.session("wait", "alice", "--file", "answer", "--print").Lacks("operator-secret").Expect(125)
}

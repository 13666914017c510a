package sessions_test

import (
	"context"
	"errors"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/core/session"
	"github.com/cordon/cordon/tests/harness"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// The test binary is the pane here, as an embedding service is.
func TestTheGoAPI(t *testing.T) {
	t.Parallel()
	s, ctx := siteFor(t, harness.Account{UID: os.Geteuid()}, confined(), ""), t.Context()
	options := core.Options{Environ: s.Env, Dir: s.Work, Config: config.Config{Backend: confined(), Policies: map[string]config.Policy{
		"agent": {Exchange: s.Path("answers/{user}"), Command: []string{"sh", "-c", `read -r line; echo "$line" > "$CORDON_EXCHANGE/a"; echo finished; read -r line; exit 3`}},
	}}}
	first := must(core.Open(options))
	request := session.Request{Spec: core.Spec{User: "alice", Policies: []string{"agent"}}}
	started := must(must(session.New(first)).Start(ctx, request))
	if err := first.Close(); err != nil || started.State != session.Running || started.Name != "cordon-alice" {
		t.Fatalf("started %+v; closing: %v", started, err)
	}

	host := must(core.Open(options))
	defer host.Close() //nolint:errcheck // the test has its result
	sessions := must(session.New(host))
	equal(t, "the start time", must(sessions.Start(ctx, request)).Started.Equal(started.Started), true)
	request.Policy.Backend = "none"
	_, err := sessions.Start(ctx, request)
	if _, ok := errors.AsType[*session.ConflictError](err); !ok {
		t.Errorf("another backend gave %v", err)
	}
	short, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	_, err = sessions.WaitFile(short, "alice", "a")
	equal(t, "a time-out", err, context.DeadlineExceeded)

	equal(t, "send", sessions.Send(ctx, "alice", "hello"), nil)
	must(sessions.WaitScreen(ctx, "alice", regexp.MustCompile("finished")))
	equal(t, "the file", string(must(sessions.ReadFile("alice", "a", 6))), "hello\n")
	if _, err := sessions.ReadFile("alice", "a", 5); err == nil {
		t.Error("a file beyond the limit was read")
	}
	sandbox := must(sessions.Join(ctx, "alice"))
	equal(t, "a command", string(must(sandbox.Command("printenv", "CORDON_USER").Output())), "alice\n")
	equal(t, "leaving", sandbox.Close(), nil)
	equal(t, "send", sessions.Send(ctx, "alice", ""), nil)
	equal(t, "the status", must(sessions.WaitExit(ctx, "alice")), 3)
	equal(t, "stop", sessions.Stop(ctx, "alice", 0), nil)
	_, err = sessions.Get(ctx, "alice")
	equal(t, "gone", errors.Is(err, session.ErrNotRunning), true)
}

func TestARecordOfAnotherVersionIsStaleAndCanBeReplaced(t *testing.T) {
	s := newSite(t, "none", "")
	s.start("alice", countAndStay)
	s.Finish(s.Command("sh", "-c", `for record in "$CORDON_RUNTIME_DIR"/sessions/*/record; do echo '{"version": 2}' > "$record"; done`)).Expect(0)
	equal(t, "stale", s.list()[0].Stale, true)
	s.session("start", "alice").Expect(125, "another version", "--replace")
	s.start("alice", "echo anew; exec sleep 600", "--replace")
	s.await("alice", "anew")
}

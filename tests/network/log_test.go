package network

import (
	"bufio"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/tests/harness"
)

func TestTheLogTellsWhatHappened(t *testing.T) {
	eachSite(t, func(t *testing.T, s site) {
		server := plainServer(t, hello)
		s.policy("hosts = [%q]\ngrants = [\"home:ro\"]", server.address)
		s.Run("log").Expect(0).Lacks("start")
		s.sh(fmt.Sprintf("curl -sS %s/a-path; curl -s http://other.test/; ! cat %s/.local/state/cordon/logs/default.jsonl; exit 3", server.URL, s.Home)).
			Expect(3, "hello").Lacks(`"kind"`)
		text := s.Run("log").Expect(0).Lacks("a-path").Stdout
		if !regexp.MustCompile(`(?s)default \w+ start backend=` + regexp.QuoteMeta(s.backend) + ` policy=\w+\n.*connection connect ` + server.address +
			`\n.*refusal connect other.test:80\n.*exit sh status=3\n`).MatchString(text) {
			t.Error(text)
		}
		var event struct{ Status int }
		if s.Run("log", "--json", "--kind", "start,exit", "-n", "1").Decode(&event); event.Status != 3 {
			t.Error(event)
		}
		s.Run("log", "--user", "other").Expect(0).Lacks("start")
	})
}

func TestTextFromASandboxIsEscaped(t *testing.T) {
	s := newSite(t, "none", harness.Ordinary())
	s.policy("hosts = [%q]", name)
	const odd = "a\x1b[2J\u009b\u202eb"
	s.Run("run", "--", s.Write("work/"+odd, "#!/bin/sh\n")).Expect(0)
	s.Run("log").Expect(0, `a\x1b[2J\u009b\u202eb`).Lacks("\x1b", "\u009b", "\u202e")
	var event struct{ Program string }
	if s.Run("log", "--json", "-n", "1").Lacks("\x1b", "\u009b", "\u202e").Decode(&event); !strings.HasSuffix(event.Program, odd) {
		t.Errorf("%q", event.Program)
	}
	s.Run("log", "--kind", "refusals").Expect(125, "use one of")
	s.Run("log", "--user", "../x").Expect(125, "not a user id")
}

func TestFollow(t *testing.T) {
	s := newSite(t, "none", harness.Ordinary())
	s.policy("")
	s.sh("exit 1")
	cmd := s.Cordon("log", "--follow", "--json", "--kind", "exit")
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	stop := time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() })
	defer func() {
		stop.Reset(0)
		_ = cmd.Wait()
	}()
	events := json.NewDecoder(bufio.NewReader(stdout))
	for status, user := range []string{"default", "later"} {
		var event struct {
			User   string
			Status int
		}
		if check(t, events.Decode(&event)); event.User != user || event.Status != status+1 {
			t.Fatal(event)
		}
		s.sh("exit 2", "--user", "later")
	}
}

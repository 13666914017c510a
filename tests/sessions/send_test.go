package sessions_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cordon/cordon/core/session"
	"github.com/cordon/cordon/tests/harness"
)

func (s *site) pipe(user, text string, flags ...string) harness.Result {
	s.t.Helper()
	cmd := s.Cordon(append([]string{"session", "send", "--user", user}, flags...)...)
	cmd.Stdin = strings.NewReader(text)
	return s.Finish(cmd)
}

func TestTextArrivesAsText(t *testing.T) {
	s := newSite(t, confined(), "")
	s.start("alice", "cat > got")
	var want string
	for _, text := range []string{"C-c", "Enter", "-l", "a;", `b\;`, "; kill-server", "#{pane_id} #(id)", "$HOME `id` '\"", "é😀\tx", ""} {
		s.session("send", "alice", "--", text).Expect(0)
		want += text + "\n"
	}
	s.pipe("alice", "\ufeffone\r\ntwo\r\n").Expect(0)
	s.pipe("alice", "\x00\x03\x04\x13\x15\x1a\x1b[201~\x7f\xff").Expect(0)
	s.pipe("alice", strings.Repeat("x", session.MaxText+1)).Expect(125, "limit of 4 MiB")
	s.pipe("alice", "\xff\xfeh\x00").Expect(125, "UTF-16")
	s.session("send", "alice", "--no-enter", "the ").Expect(0)
	s.session("send", "alice", "end").Expect(0)
	harness.Eventually(t, "the end", func() bool { return strings.HasSuffix(s.awaitFile("alice", "got"), "end\n") })
	equal(t, "what arrived", s.awaitFile("alice", "got"), want+"one\ntwo\n␀␃␄␓␕␚␛[201~␡\ufffd\nthe end\n")
}

func TestLongLinesPassTheTerminalsLimit(t *testing.T) {
	s := newSite(t, confined(), "")
	s.start("alice", `stty -echo; read -r line; echo "$line" > bytewise; sleep 1; cat > got`)
	short := strings.Repeat("0123456789", 1200)
	s.pipe("alice", short[:3000], "--no-enter").Expect(0)
	s.pipe("alice", short[3000:]).Expect(0)
	equal(t, "a line read byte by byte", s.awaitFile("alice", "bytewise"), short+"\n")

	text := strings.Repeat("é0123456", 1<<17) + "\n" + short[:4000] + "\n\n" + short[:3999] + "\nend\n"
	s.pipe("alice", text).Expect(0)
	harness.Eventually(t, "the end", func() bool { return strings.HasSuffix(s.Read(s.profile("alice")+"/got"), "end\n") })
	equal(t, "a line of more than 1 MiB", s.awaitFile("alice", "got"), text)
}

func TestAnInputBoxSubmitsEachTextOnce(t *testing.T) {
	s := newSite(t, confined(), "")
	box := harness.Build(t, "./tests/sessions/inputbox")
	s.session("start", "alice", "--ro", box, "--", box).Expect(0)
	want := []string{"<at once\nafter the start>"}
	s.pipe("alice", "at once\nafter the start\n").Expect(0)
	var senders sync.WaitGroup
	for i, size := range []int{1, 10000, 1 << 17} {
		text := strings.Repeat(fmt.Sprintf("line\t%d\n.", i), size)
		want = append(want, "<"+text+">")
		senders.Go(func() { equal(t, "status", s.pipe("alice", text).Status, 0) })
	}
	senders.Wait()
	s.await("alice", "submitted 4")
	var got []string
	for i := range want {
		got = append(got, s.Read(fmt.Sprint(s.profile("alice"), "/", i+1)))
	}
	slices.Sort(got)
	for i := range want {
		equal(t, "a submitted text", got[i], want[i])
	}
	s.session("capture", "alice").Lacks("submitted 5")
}

func TestASendThatIsGivenUpIsWholeOrNothing(t *testing.T) {
	s := newSite(t, confined(), "")
	s.start("alice", `stty -echo; read -r line; echo begun; until [ -e go ]; do sleep 0.1; done; cat > got`)
	text := strings.Repeat("a line\n", 100000)
	sender := s.Cordon("session", "send", "--user", "alice")
	sender.Stdin = strings.NewReader(text)
	equal(t, "starting the sender", sender.Start(), nil)
	s.await("alice", "begun")
	_ = sender.Process.Kill()
	_ = sender.Wait()
	s.session("send", "alice", "--timeout", "300ms", "dropped").Expect(124)
	s.exec("alice", "touch go").Expect(0)
	s.session("send", "alice", "end").Expect(0)
	harness.Eventually(t, "the end", func() bool { return strings.HasSuffix(s.Read(s.profile("alice")+"/got"), "end\n") })
	equal(t, "what arrived", s.awaitFile("alice", "got"), text[len("a line\n"):]+"end\n")

	s.start("bob", "read -r line")
	s.pipe("bob", text).Expect(125, "no session is running")
}

package audit

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"
)

func open(tb testing.TB, dir, user string, maxSize int64) *Log {
	tb.Helper()
	l, err := Open(dir, user)
	if err != nil {
		tb.Fatal(err)
	}
	l.maxSize = maxSize
	tb.Cleanup(func() { _ = l.Close() })
	return l
}

func record(tb testing.TB, l *Log, events ...Event) {
	tb.Helper()
	for _, e := range events {
		if err := l.Record(e); err != nil {
			tb.Error(err)
		}
	}
}

func read(t *testing.T, dir, user string) []Event {
	t.Helper()
	events, err := Read(dir, user)
	if err != nil {
		t.Fatal(err)
	}
	return events
}

func TestFormatIsPinned(t *testing.T) {
	events := []Event{
		{Kind: Start, Backend: "landlock", Policy: "9b74c9897bac", Program: "make"},
		{Kind: Connection, Operation: "connect", Target: "example.com:443"},
		{Kind: Refusal, Operation: "read", Target: "/srv/é\x1b[2J\u009b\u202e", Note: "private"},
		{Kind: Limit, Operation: "memory"},
		{Kind: Exit, Program: "make", Status: new(0)},
	}
	for i := range events {
		e := &events[i]
		e.Version, e.User, e.Sandbox, e.Time = 1, "u1", "5f0c9a1e", time.Date(2027, 1, 2, 3, 4, 5+i, 0, time.UTC)
	}
	dir := filepath.Join(t.TempDir(), "new")
	record(t, open(t, dir, "u1", maxFileSize), events...)
	got, _ := os.ReadFile(filepath.Join(dir, "u1.jsonl"))
	if want, err := os.ReadFile("testdata/v1.jsonl"); err != nil || string(got) != string(want) {
		t.Errorf("wrote\n%s\nwant\n%s%v", got, want, err)
	}
	if got := read(t, "testdata", "v1"); !reflect.DeepEqual(got, events) {
		t.Errorf("read %v", got)
	}
	if got, want := events[2].String(), `u1 5f0c9a1e refusal read /srv/é\x1b[2J\u009b\u202e (private)`; !strings.HasSuffix(got, want) {
		t.Errorf("shown as %s", got)
	}
	for _, path := range []string{dir, filepath.Join(dir, "u1.jsonl")} {
		if info, _ := os.Stat(path); info.Mode()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
	}
}

// Each Log has a descriptor of its own, as each process has.
func TestFloodIsBoundedAndKeepsStartsAndExits(t *testing.T) {
	const writers, maxSize = 4, 16 << 10
	dir := t.TempDir()
	var wg sync.WaitGroup
	for i := range writers {
		l := open(t, dir, "u", maxSize)
		wg.Go(func() {
			record(t, l, Event{Kind: Start, Sandbox: strconv.Itoa(i)})
			for range 2000 {
				_ = l.Record(Event{Kind: Refusal, Target: `","kind":"start"`}) // may be shed during a rotation
			}
			record(t, l, Event{Kind: Exit, Sandbox: strconv.Itoa(i)})
		})
	}
	wg.Wait()
	count := map[Kind]int{}
	for _, e := range read(t, dir, "u") {
		count[e.Kind]++
	}
	if count[Start] != writers || count[Exit] != writers || count[Refusal] == 0 || count[Refusal] > 4*maxSize/80 {
		t.Errorf("kept %v", count)
	}
}

func TestHistoryIsBounded(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, "u", 2048)
	for i := range 500 {
		record(t, l, Event{Kind: Exit, Status: &i})
	}
	events := read(t, dir, "u")
	if len(events) < 30 || len(events) > 90 {
		t.Fatalf("kept %d events", len(events))
	}
	for i, e := range events {
		if *e.Status != 500-len(events)+i {
			t.Fatalf("event %d of %d is %v", i, len(events), e)
		}
	}
}

func TestAStartIsNotLostInAFileThatLeftTheLog(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, "u", maxFileSize)
	for _, suffix := range []string{".gone", previous} {
		if err := os.Rename(l.stem+current, l.stem+suffix); err != nil {
			t.Fatal(err)
		}
		record(t, l, Event{Kind: Start, Sandbox: suffix})
	}
	if events := read(t, dir, "u"); len(events) != 2 {
		t.Error(events)
	}
}

func TestHeldLockDoesNotStallOrUnboundTheLog(t *testing.T) {
	dir := t.TempDir()
	l, other := open(t, dir, "u", 1024), open(t, dir, "u", 1024)
	if err := syscall.Flock(int(other.file.Fd()), syscall.LOCK_SH); err != nil {
		t.Fatal(err)
	}
	for range 200 {
		_ = l.Record(Event{Kind: Refusal})
	}
	record(t, l, Event{Kind: Exit})
	if events := read(t, dir, "u"); len(events) > 40 || events[len(events)-1].Kind != Exit {
		t.Errorf("kept %d events", len(events))
	}
}

func TestFollowCrossesRotationsAndFindsNewUsers(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "later")
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	var l *Log
	seen, done := 0, errors.New("done")
	err := Follow(ctx, dir, "", func(events []Event) error {
		for _, e := range events {
			if e.Target != strconv.Itoa(seen) {
				t.Fatalf("event %d is %v", seen, e)
			}
			seen++
		}
		if seen >= 60 {
			return done
		}
		if l == nil {
			l = open(t, dir, "u", 1024)
		}
		for i := range 15 {
			record(t, l, Event{Kind: Refusal, Target: strconv.Itoa(seen + i)})
		}
		return nil
	})
	if err != done {
		t.Fatal(err)
	}
}

func TestDamageAndDeletion(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, "u", maxFileSize)
	if err := os.Remove(filepath.Join(dir, "u.jsonl")); err != nil {
		t.Fatal(err)
	}
	record(t, l, Event{Kind: Start})
	_, _ = l.file.WriteString("junk\n" + `{"v":1,"time":"20`)
	record(t, l, Event{Kind: Refusal, Target: strings.Repeat("x", 1<<20)})
	record(t, open(t, dir, "other", maxFileSize), Event{Kind: Start})
	if events := read(t, dir, "u"); len(events) != 2 || len(events[1].Target) > maxFieldSize+3 {
		t.Errorf("read %d events", len(events))
	}
	if events := read(t, dir, ""); len(events) != 3 {
		t.Errorf("read %d events of all users", len(events))
	}
	if _, err := Open(dir, "../u"); err == nil {
		t.Error("a path was taken for a user")
	}
}

func FuzzEscape(f *testing.F) {
	for _, seed := range []string{"plain 日本語", "\x1b]0;x\a", "\r\n\x7f", "\u009b\u202e\u2066\u2028\U000e0041", "\xff\x9b"} {
		f.Add(seed)
	}
	unsafe := func(text string) bool {
		return !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool {
			return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp)
		})
	}
	f.Fuzz(func(t *testing.T, text string) {
		encoded, _ := json.Marshal(text)
		var back string
		if err := json.Unmarshal(EscapeJSON(encoded), &back); err != nil || back != string([]rune(text)) {
			t.Errorf("%q came back as %q: %v", text, back, err)
		}
		if unsafe(Escape(text)) || unsafe(string(EscapeJSON(encoded))) {
			t.Errorf("%q is shown as %q and %q", text, Escape(text), EscapeJSON(encoded))
		}
	})
}

func BenchmarkOpenAndRecord(b *testing.B) {
	dir := b.TempDir()
	for b.Loop() {
		l, err := Open(dir, "u")
		if err != nil {
			b.Fatal(err)
		}
		record(b, l, Event{Kind: Start, Backend: "landlock", Program: "make"})
		_ = l.Close()
	}
}

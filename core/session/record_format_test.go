package session

import (
	"bytes"
	"errors"
	"os"
	"reflect"
	"testing"
	"time"
)

func TestTheFirstRecordFormatIsReadAndAnotherRefused(t *testing.T) {
	stored, err := os.ReadFile("testdata/record-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	read := func(text []byte) (record, error) {
		s := slot{dir: t.TempDir()}
		if err := os.WriteFile(s.path(recordFile), text, 0o600); err != nil {
			t.Fatal(err)
		}
		return s.readRecord()
	}
	want := record{
		Version: 1, Wanted: "auto", Backend: "bwrap+landlock", Policies: []string{"agent"}, Dir: "/srv/checkout",
		Exchange: "/tmp/answers/alice", FlagBackend: true, PolicyDigest: "01", ConfigDigest: "02", CommandDigest: "03",
		Started: time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC), ExitStatus: new(7),
	}
	if got, err := read(stored); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read as %+v, %v", got, err)
	}
	if _, err := read(bytes.Replace(stored, []byte(`"version":1`), []byte(`"version":99`), 1)); !errors.Is(err, errOtherVersion) {
		t.Errorf("another version gives %v", err)
	}
}

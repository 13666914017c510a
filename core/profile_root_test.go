package core

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/cordon/cordon/core/internal/profile"
)

func TestTheDefaultRootNeverFlipsUnderProfiles(t *testing.T) {
	defer func(usual string) { systemRoot = usual }(systemRoot)
	top := t.TempDir()
	systemRoot = top + "/lib/cordon/profiles"
	inState := top + "/state/profiles"
	var known []profile.Place
	expect := func(when, want string) {
		t.Helper()
		if got, _ := defaultRoot(inState, known); got != want {
			t.Errorf("%s, the root is %s", when, got)
		}
	}
	mkdir := func(dir string) {
		t.Helper()
		if err := os.MkdirAll(dir, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	mkdir(top + "/lib")
	expect("with no system directory", inState)
	mkdir(filepath.Dir(systemRoot))
	expect("with one", systemRoot)
	mkdir(inState + "/.cordon")
	expect("with no profile in the state directory", systemRoot)
	mkdir(inState + "/alice")
	expect("with a profile there", inState)
	known = []profile.Place{{Path: systemRoot, Kind: profile.DefaultRoot}}
	expect("once the system's root is gone", inState)
	mkdir(systemRoot + "/.cordon")
	expect("if the system's root was the default", systemRoot)
}

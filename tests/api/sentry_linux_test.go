package api_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/tests/harness"
)

func TestByDefaultAReplacedDirectoryStaysClosed(t *testing.T) {
	harness.NeedBackend(t, "bwrap+landlock")
	host, w := open(t, core.Options{})
	w.Write("work/vault/key", "dummy-secret")
	sandbox := start(t, host, core.Spec{Policy: config.Policy{Deny: []string{"vault"}}})
	if err := os.RemoveAll(w.Work + "/vault"); err != nil || sandbox.Backend() != "bwrap+landlock" {
		t.Fatalf("under %s: %v", sandbox.Backend(), err)
	}
	w.Write("work/vault/key", "dummy-secret")
	w.Write("work/other/key", "public")
	expect(t, sandbox.Command("sh", "-c", "cat vault/key other/key 2>/dev/null"), 1, "public")
}

func TestASandboxEndsWhenADirectoryClosedByAMountGoes(t *testing.T) {
	for name, change := range map[string]func(work string) error{
		"removed":      func(work string) error { return os.RemoveAll(work + "/a/vault") },
		"moved":        func(work string) error { return os.Rename(work+"/a/vault", work+"/a/old") },
		"parent moved": func(work string) error { return os.Rename(work+"/a", work+"/b") },
	} {
		for _, backend := range []string{"bwrap", "bwrap+landlock"} {
			t.Run(name+"/"+backend, func(t *testing.T) {
				harness.NeedBackend(t, backend)
				host, w := open(t, core.Options{})
				w.Write("work/a/vault/key", "dummy-secret")
				sandbox := start(t, host, core.Spec{Policy: config.Policy{Backend: backend, Deny: []string{"a/vault"}}})
				// Changes around it are no cause, and the directory is not split.
				if err := os.Remove(w.Write("work/a/other", "")); err != nil {
					t.Fatal(err)
				}
				expect(t, sandbox.Command("sh", "-c", "cp /bin/echo a/echo && a/echo new program; cat a/vault/key 2>/dev/null"), 1, "new program\n")

				waiting := sandbox.Command("sleep", "600")
				if err := errors.Join(waiting.Start(), change(w.Work)); err != nil {
					t.Fatal(err)
				}
				if err := waiting.Wait(); !errors.Is(err, core.ErrEnded) || !strings.Contains(err.Error(), w.Work+"/a/vault") {
					t.Errorf("got %v", err)
				}
			})
		}
	}
}

// Package explain_test checks why, the hints, learn and init against real sandboxes.
package explain_test

import (
	"encoding/json"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/tests/harness"
)

func why(w *harness.World, args ...string) (e core.Explanation) {
	w.Run(append([]string{"why", "--json"}, args...)...).Decode(&e)
	return e
}

// attempt reads, and then appends to or creates, each path.
const attempt = `exec 2>/dev/null; for p do r=false w=false; cat "$p" >/dev/null && r=true; (: >>"$p") && w=true; echo "$r $w"; done`

func TestWhyFollowsPathsAsTheKernelDoes(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, backend string) {
		harness.EachAccount(t, func(t *testing.T, account harness.Account) {
			w := harness.NewWorld(t, account)
			w.Write("work/open", "")
			w.Write("closed/file", "")
			w.Write("shown/file", "")
			w.Mkdir("shown/dir")
			if err := os.Chmod(w.Write("work/locked", ""), 0o400); err != nil {
				t.Fatal(err)
			}
			paths := []string{
				"open", "new", "locked", "open/x", "open/", "missing/../open", "../closed/file", "../closed/new", "../closed/../work/open",
				"../shown/file", "../shown/new", ".mcp.json",
				w.Symlink("../closed/file", "work/out"), w.Symlink("../work/open", "closed/in"), w.Symlink("loop", "work/loop"),
				w.Symlink("../closed/dangling", "work/dangling"), w.Symlink("../shown/dir", "work/dir") + "/../file",
				w.Top + "-absent", "/dev/shm/" + strconv.Itoa(os.Getpid()), "/dev/null", "/proc/self/status", "/etc/passwd", "/etc/shadow",
				"/proc/" + strconv.Itoa(os.Getpid()) + "/cmdline", "/proc/" + strconv.Itoa(os.Getpid()) + "/environ",
			}
			flags := []string{"--backend", backend, "--ro", w.Path("shown")}
			answers := json.NewDecoder(strings.NewReader(w.Run(append(append([]string{"why", "--json"}, flags...), paths...)...).Expect(0).Stdout))
			run := append(append([]string{"run"}, flags...), "--", "sh", "-c", attempt, "sh")
			for i, kernel := range strings.Split(strings.TrimSpace(w.Run(append(run, paths...)...).Expect(0).Stdout), "\n") {
				var e core.Explanation
				if err := answers.Decode(&e); err != nil {
					t.Fatal(err)
				}
				if said := strconv.FormatBool(*e.Read && !e.Absent) + " " + strconv.FormatBool(*e.Write); said != kernel {
					t.Errorf("%s: why says %s (%s), the kernel %s", paths[i], said, e.Reason, kernel)
				}
			}
		})
	})
}

func TestWhyNamesTheRuleAndAChangeThatWorks(t *testing.T) {
	w := harness.NewWorld(t, harness.Ordinary())
	harness.NeedBackend(t, harness.Backends()[0])
	denied, ungranted := w.Write("work/deploy/key", "one"), w.Write("data/it's here", "two")
	redundant, private := w.Write("other/file", ""), w.Write("vault/file", "")
	file := w.Configure(`private = ["` + w.Path("vault") + `"]
[policy.workspace]
deny = [
  "cwd/deploy",
  "` + w.Path("other") + `",
]
hosts = ["example.com"]`)

	for path, line := range map[string]int{denied: 4, redundant: 5, private: 1, "example.com:443": 7, "https://example.com/x": 7} {
		if e := why(w, path); e.Rule == nil || e.Rule.Origin.File != file || e.Rule.Origin.Line != line {
			t.Errorf("%s: decided by %+v, want line %d", path, e.Rule, line)
		}
	}
	for path, content := range map[string]string{denied: "one", ungranted: "two"} {
		w.Run("run", "--", "cat", path).Expect(1).Lacks(content + "\n")
		change := why(w, path).Changes[0]
		w.Run("run", change.Flag, change.Value, "--", "cat", path).Expect(0, content)
	}
	w.Run("why", ungranted).Expect(0, "read refused", "no rule grants it", `--ro '`+w.Path("data")+`/it'\''s here'`)
	w.Run("why", private).Expect(0, "no grant opens it").Lacks("--ro", "--rw", "--own")
	w.Run("why", "deploy").Expect(0, `remove deny "cwd/deploy" (`+file+":4)")
	w.Run("why", "--ro", "../data", "../data").Expect(0, `remove grant "../data:ro" (arguments), and add --rw `+w.Path("data"))
	w.Run("why", "../data/a/b").Expect(0, "create refused", "--rw "+w.Path("data")+"\n")
	w.Run("why", "example.com:8443").Expect(0, "connect refused", "--allow-host example.com:8443")
	w.Run("why", "--backend", "none", private).Expect(0, "read allowed, write allowed", "confines nothing")
	w.Run("why", "a\x1b[2Jb").Expect(0).Lacks("\x1b")
	w.Run("why", "example.com:http").Expect(125, "example.com:443")
	w.Run("why").Expect(125, "name a path")

	listener, err := net.Listen("unix", w.Work+"/socket")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	w.Run("why", "socket").Expect(0, "connect refused", "--allow-socket "+w.Work+"/socket")
	w.Run("why", "--allow-socket", "socket", "socket").Expect(0, "connect allowed")
}

func TestQuotedTextIsOneWordForAShell(t *testing.T) {
	w := harness.NewWorld(t, harness.Ordinary())
	for _, text := range []string{"plain", "", "a b", "it's", "$(echo x)", "~", "*", `a\'b`, "line\nbreak", "\x1b[2J", "\xff", "é"} {
		if quoted := core.Quote(text); core.Escape(quoted) != quoted {
			t.Errorf("%q is not safe for a terminal", quoted)
		} else if got := w.Finish(w.Command(bash(t), "-c", "printf '<%s>' "+quoted)).Stdout; got != "<"+text+">" {
			t.Errorf("%q came back as %q", text, got)
		}
	}
}

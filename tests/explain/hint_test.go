package explain_test

import (
	"io"
	"strings"
	"testing"

	"github.com/cordon/cordon/sdk/pty"

	"github.com/cordon/cordon/sdk/testenv"
	"github.com/cordon/cordon/tests/harness"
)

func bash(t *testing.T) string { return testenv.Need(t, "bash") }

// hints runs cordon with standard error on a terminal, and returns its own lines there.
func hints(t *testing.T, w *harness.World, args ...string) string {
	t.Helper()
	master, slave, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer master.Close()
	cmd := w.Cordon(append([]string{"run"}, args...)...)
	cmd.Stderr, cmd.Env = slave, append(cmd.Env, "NO_COLOR=1")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	slave.Close()
	screen, _ := io.ReadAll(master)
	_ = cmd.Wait()
	var own strings.Builder
	for line := range strings.Lines(strings.ReplaceAll(string(screen), "\r", "")) {
		if strings.HasPrefix(line, "cordon: ") {
			own.WriteString(line)
		}
	}
	return own.String()
}

func has(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, part := range wanted {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func tracingWorld(t *testing.T) *harness.World {
	harness.NeedBackend(t, "landlock")
	return harness.NewWorld(t, harness.Ordinary())
}

// repository is a checkout, whose protected files make Landlock report refused writes.
func repository(t *testing.T, w *harness.World) {
	w.Finish(w.Command(testenv.Need(t, "git"), "init", "-q", ".")).Expect(0)
}

func TestAHintGivesAFlagThatWorks(t *testing.T) {
	w := tracingWorld(t)
	repository(t, w)
	out := w.Mkdir("my out")
	script := []string{"--", "sh", "-c", `cd "../my out"; touch a b c`}
	want := "cordon: refused to write '" + out + "/a' and 2 more; to allow it: --rw '" + out + "'\n"
	if got := hints(t, w, script...); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	w.Run(append([]string{"run"}, script...)...).Expect(1).Lacks("cordon:") // no terminal
	if got := hints(t, w, "--", "sh", "-c", `touch "../my out/a"; true`); got != "" {
		t.Errorf("after a success: %s", got)
	}
	if got := hints(t, w, append([]string{"--rw", out}, script...)...); got != "" || !w.Exists("my out/c") {
		t.Errorf("with the flag: %s", got)
	}
}

func TestHintsAreFewAndEscaped(t *testing.T) {
	w := tracingWorld(t)
	repository(t, w)
	for _, dir := range []string{"1", "2", "3", "4", "5", "6", "7"} {
		w.Mkdir(dir)
	}
	got := hints(t, w, "--", "sh", "-c", "touch ../1/f ../2/f ../3/f ../4/f ../5/f ../6/f ../7/f")
	if has(t, got, "and 2 more; to see them all"); strings.Count(got, "\n") != 6 {
		t.Errorf("not six lines:\n%s", got)
	}
	got = hints(t, w, "--", "sh", "-c", "touch '../1/\x1b[2J\nx'")
	if has(t, got, `\x1b[2J\nx`); strings.Contains(got, "\x1b") {
		t.Errorf("a control character got through: %q", got)
	}
}

func TestAClosedArgumentIsPointedOut(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, backend string) {
		w := harness.NewWorld(t, harness.Ordinary())
		notes, key := w.Write("home/notes.txt", ""), w.Write("home/.ssh/id_ed25519", "")
		got := hints(t, w, "--backend", backend, "--", "cat", notes, key)
		if has(t, got, "--ro "+notes+"\n", key+"; it is closed as a secret"); strings.Count(got, "--r") != 1 {
			t.Errorf("more was suggested:\n%s", got)
		}
	})
}

func TestAProgramThatOnlyTheCallersPathHas(t *testing.T) {
	w := tracingWorld(t)
	w.Write("tools/greet", "#!/bin/sh\necho hello")
	w.Env = append(w.Env, "PATH="+w.Path("tools")+":/usr/bin:/bin")
	has(t, hints(t, w, "--user", "alice", "--", "greet"), "--ro "+w.Path("tools")+"\n")
	w.Configure(w.Run("learn", "--user", "alice", "--", "greet").Expect(127).Stdout)
	w.Run("run", "--user", "alice", "-p", "learned", "--", "greet").Expect(0, "hello")
}

func TestGitsConfigIsExplained(t *testing.T) {
	harness.EachBackend(t, func(t *testing.T, backend string) {
		w := harness.NewWorld(t, harness.Ordinary())
		repository(t, w)
		w.Finish(w.Command("sh", "-c", `git -c user.name=n -c user.email=n@example.com commit -q --allow-empty -m first &&
			git init -q --bare remote && git remote add origin ./remote`)).Expect(0)
		for _, command := range []string{"git remote add other ./remote", "git push -u origin HEAD"} {
			has(t, hints(t, w, append([]string{"--backend", backend, "--"}, strings.Fields(command)...)...), ".git/config; git outside obeys this file")
		}
		if got := hints(t, w, "--backend", backend, "--", "git", "config", "--get", "no.such"); got != "" {
			t.Errorf("for reading the config: %s", got)
		}
	})
}

func TestANewProgramIsExplainedWithoutATerminal(t *testing.T) {
	w := tracingWorld(t)
	w.Mkdir("work/closed")
	w.Run("run", "--backend", "landlock", "--deny", "closed", "--", "sh", "-c", "cp /bin/true new && ./new").
		Expect(126, "cordon: "+w.Work+"/new: ", "cannot run a program that is new there")
}

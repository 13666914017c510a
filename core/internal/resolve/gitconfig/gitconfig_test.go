package gitconfig

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/sdk/testenv"
)

func TestParseAndFormatAgreeWithGit(t *testing.T) {
	git := testenv.Need(t, "git")
	listed := func(text string) string {
		cmd := exec.Command(git, "config", "--file", "-", "--list", "--null")
		cmd.Stdin, cmd.Env, cmd.Dir = strings.NewReader(text), []string{"GIT_CONFIG_NOSYSTEM=1"}, t.TempDir()
		output, err := cmd.Output()
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		return string(output)
	}
	for _, text := range []string{
		"\ufeff[User]\r\n\tName = Two  Words \r\n email=a@example.com ; comment\r\n",
		"# comment\n[user] name = \"  quoted # \\\"text\\\" \" more\n",
		"[a]\nb = one \\\n two\\n\\t\\\\\nc =\nd = \"x\\n[core]\\nhooksPath = y\"",
		"[includeIf \"gitdir:~/A]b \\\"c\\\"/\"]\npath = x\n[old.Style]\nk-2 = \u00e9\n",
	} {
		if got, want := listed(Format(Parse(text))), listed(text); got != want {
			t.Errorf("%q\ngot  %q\nwant %q", text, got, want)
		}
	}
}

func FuzzFormatKeepsValues(f *testing.F) {
	f.Add("[a \"b\"]\nflag\nc = \"d\\n\" e\n")
	f.Add("[a \"b\n[\nc = \"\\")
	f.Fuzz(func(t *testing.T, text string) {
		Parse(text)
		want := []Setting{{Key: "user.name", Value: text}}
		if got := Parse(Format(want)); !slices.Equal(got, want) {
			t.Errorf("%q came back as %q", text, got)
		}
	})
}

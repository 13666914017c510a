package console

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestFilter(t *testing.T) {
	for _, c := range []struct {
		output, shown string
		wantsPaste    bool
	}{
		{output: "]52; Ptmux; [?2004h \x1b[52m \x1b]0\a52 \x1b]2;52\a \x1bP+qt"},
		{output: "\x1b]52;c;?\a", shown: "\x1b]53;c;?\a"},
		{output: "\x1b\n]005\r2;", shown: "\x1b\n]005\r3;"},
		{output: "\x1b]4294967348;", shown: "\x1b]4294967349;"},
		{output: "\x1bPtmux;\x1bP1tmux;", shown: "\x1bPxmux;\x1bP1xmux;"},
		{output: "\x1b[?2004h", wantsPaste: true},
		{output: "\x1b[?2004;25h\x1b[?25l\x1b[?2004$p", wantsPaste: true},
		{output: "\x1b[?2004h\x1b[?1;2004l"},
		{output: "\x1b[?2004h\x1bc"},
		{output: "\x1b[2004h\x1b[?12004h"},
	} {
		if c.shown == "" {
			c.shown = c.output
		}
		for cut := range len(c.output) {
			var f filter
			output := []byte(c.output)
			f.pass(output[:cut])
			f.pass(output[cut:])
			if string(output) != c.shown || f.wantsPaste != c.wantsPaste {
				t.Errorf("%q, cut at %d: shown as %q, paste %v", c.output, cut, output, f.wantsPaste)
			}
		}
	}
}

func FuzzHarmless(f *testing.F) {
	f.Add("a\r\nb\x1b[201~\u009b\x9b\x7f\t")
	f.Add("plain é\n")
	isKey := func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }
	f.Fuzz(func(t *testing.T, text string) {
		got := Harmless(text)
		if !utf8.ValidString(got) || strings.ContainsFunc(got, isKey) {
			t.Errorf("%q became %q", text, got)
		}
		if utf8.ValidString(text) && !strings.ContainsFunc(text, isKey) && got != strings.TrimPrefix(text, "\ufeff") {
			t.Errorf("plain %q became %q", text, got)
		}
	})
}

// Package docs_test runs what the manual shows, and holds what it promises.
package docs_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/tests/harness"
)

// notRun gives the reason for each block that is not run here, by its page and a text in it.
var notRun = []struct{ page, text, reason string }{
	{"README.md", "go run ./cmd/cordon", "tests/install runs it with the real go"},
	{"README.md", "go install ./cmd/cordon", "tests/install runs it with the real go"},
	{"docs/architecture.md", "config + flags", "a diagram"},
	{"docs/conformance.md", "go run ./tests/kernels", "it downloads kernels; .ci/run runs it"},
	{"docs/limits.md", "cgroup.subtree_control", "it changes the host's cgroups; tests/limits delegates one"},
	{"docs/limits.md", "hit its memory limit", "a message that needs cgroups; tests/limits provokes it"},
	{"docs/protocol.md", "1|1|unix|", "the form of a line"},
	{"examples/agent-panes/README.md", "./agent-panes &", "it takes a fixed port; the example's test runs it on a free one"},
	{"examples/plugin-firejail/README.md", "go build", "tests/backends builds and checks the plugin"},
}

var runners = map[string]func(*testing.T, block){
	"toml": resolveConfig, "json": loadJSON, "sh": runScript, "console": replayConsole, "go": compileGo,
}

type block struct {
	page, language, text string
	line                 int
}

func pages(t *testing.T) []string {
	var all []string
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*/README.md"} {
		found, _ := filepath.Glob(filepath.Join(harness.Root(), pattern))
		if len(found) == 0 {
			t.Fatalf("no page matches %s", pattern)
		}
		for _, path := range found {
			all = append(all, strings.TrimPrefix(path, harness.Root()+"/"))
		}
	}
	return all
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(harness.Root(), path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

var fence = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")

func blocks(t *testing.T, page string) []block {
	var all []block
	text := read(t, page)
	for _, at := range fence.FindAllStringSubmatchIndex(text, -1) {
		all = append(all, block{page, text[at[2]:at[3]], text[at[4]:at[5]], 1 + strings.Count(text[:at[0]], "\n")})
	}
	return all
}

func TestEveryBlockRuns(t *testing.T) {
	used := make([]bool, len(notRun))
	for _, page := range pages(t) {
	nextBlock:
		for _, b := range blocks(t, page) {
			for i, excuse := range notRun {
				if excuse.page == page && strings.Contains(b.text, excuse.text) {
					used[i] = true
					continue nextBlock
				}
			}
			t.Run(fmt.Sprintf("%s:%d", page, b.line), func(t *testing.T) {
				t.Parallel()
				run, known := runners[b.language]
				if !known {
					t.Fatalf("mark this block as toml, json, sh, console or go, or list it in notRun:\n%s", b.text)
				}
				run(t, b)
			})
		}
	}
	if i := slices.Index(used, false); i >= 0 {
		t.Errorf("notRun lists a block that is gone: %v", notRun[i])
	}
}

var (
	link        = regexp.MustCompile(`\]\(([^):]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

func prose(t *testing.T, page string) string { return fence.ReplaceAllString(read(t, page), "") }

func TestEveryLinkResolves(t *testing.T) {
	for _, page := range pages(t) {
		for _, found := range link.FindAllStringSubmatch(prose(t, page), -1) {
			path, anchor, _ := strings.Cut(found[1], "#")
			target := page
			if path != "" {
				target = filepath.Join(filepath.Dir(page), path)
			}
			named := func(title []string) bool {
				return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-") == anchor
			}
			if _, err := os.Stat(filepath.Join(harness.Root(), target)); err != nil {
				t.Errorf("%s links to %s, which is missing", page, target)
			} else if anchor != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(prose(t, target), -1), named) {
				t.Errorf("%s links to %s, and there is no such heading", page, found[1])
			}
		}
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	readme := read(t, "README.md")
	for _, page := range pages(t) {
		if page != "README.md" && !strings.Contains(readme, "("+strings.TrimSuffix(page, "/README.md")+")") {
			t.Errorf("README.md does not link to %s", page)
		}
	}
}

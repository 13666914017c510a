// Package layout_test holds the direction of imports.
package layout_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/tests/harness"
)

const module = "github.com/cordon/cordon/"

type allowance struct {
	part    string
	imports []string
}

// mayImport lists, by leading directories, what a part may import besides itself.
// The first match counts.
var mayImport = []allowance{
	{"sdk", nil},
	{"internal", nil},
	{"plugin-landlock", []string{"sdk"}},
	{"plugin-bwrap", []string{"sdk"}},
	{"plugin-seatbelt", []string{"sdk"}},
	{"plugins/builtin", []string{"sdk", "plugins", "core", "plugin-landlock", "plugin-bwrap", "plugin-seatbelt"}},
	{"plugins", []string{"sdk", "internal"}},
	{"core", []string{"sdk", "internal", "plugins"}},
	{"cmd/cordon", []string{"sdk", "internal", "plugins", "plugins/builtin", "core"}},
}

func partOf(pkg string) int {
	return slices.IndexFunc(mayImport, func(a allowance) bool { return strings.HasPrefix(pkg+"/", module+a.part+"/") })
}

func TestImportsRunOneWay(t *testing.T) {
	for _, system := range []string{"linux", "darwin"} {
		list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
		list.Dir, list.Env = harness.Root(), append(os.Environ(), "GOOS="+system)
		listing, err := list.Output()
		if err != nil || !strings.Contains(string(listing), module+"core ") {
			t.Fatalf("go list: %v", err)
		}
		for line := range strings.Lines(string(listing)) {
			packages := strings.Fields(line)
			from := partOf(packages[0])
			for _, imported := range packages[1:] {
				to := partOf(imported)
				if from >= 0 && to != from && strings.HasPrefix(imported, module) && (to < 0 || !slices.Contains(mayImport[from].imports, mayImport[to].part)) {
					t.Errorf("on %s, %s imports %s", system, packages[0], imported)
				}
			}
		}
	}
}

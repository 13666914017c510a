package docs_test

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/cordon/cordon/tests/harness"
)

const module = "github.com/cordon/cordon"

// public are the packages that docs/compatibility.md makes promises for.
var public = []string{"./core", "./core/config", "./core/session", "./core/mcpcheck", "./plugins/builtin", "./sdk/..."}

func goTool(t *testing.T, dir string, args ...string) string {
	t.Helper()
	harness.Cordon(t) // after which all modules are at hand
	var stderr strings.Builder
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "CGO_ENABLED=0", "GOPROXY=off", "GOWORK=off"), &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", args, err, &stderr)
	}
	return string(output)
}

func compileGo(t *testing.T, b block) {
	if !strings.HasPrefix(b.text, "package main") {
		checkFragment(t, b.text)
		return
	}
	h := newHost(t)
	h.Write("module/main.go", b.text)
	h.Write("module/go.sum", read(t, "go.sum"))
	h.Write("module/go.mod", strings.Replace(read(t, "go.mod"), module, "example.com/reader", 1))
	goTool(t, h.Path("module"), "mod", "edit", "-require", module+"@v0.0.0", "-replace", module+"="+harness.Root())
	program := h.Path("usr/lib/cordon/plugins/cordon-plugin-myjail")
	goTool(t, h.Path("module"), "build", "-buildvcs=false", "-ldflags=-s -w", "-o", program)
	if err := os.Chmod(program, 0o755); err != nil {
		t.Fatal(err)
	}
	if strings.Contains(b.text, "sdk.Serve") { // there is no myjail to start, so only plan
		h.Configure(h.localise(`plugin_dirs = ["/usr/lib/cordon/plugins"]`))
		h.Run("plan", "--json", "--backend", "myjail", "-p", "base").Expect(0, "/usr/bin/myjail", "--no-network")
		return
	}
	_, want, stated := strings.Cut(b.text, "// prints: ")
	if !stated {
		t.Fatal(`say what the program prints, in a comment "// prints: TEXT"`)
	}
	want, _, _ = strings.Cut(want, "\n")
	h.Finish(h.Command(program)).Expect(0, want)
}

// checkFragment type-checks statements or functions among the names that the pages take for granted.
func checkFragment(t *testing.T, text string) {
	if strings.HasPrefix(text, "import (") {
		_, text, _ = strings.Cut(text, ")\n")
	} else if !strings.HasPrefix(text, "func ") {
		text = "func _() {\n" + text + "}"
	}
	source := "package fragment; import (`context`; `testing`)\n"
	for _, pkg := range []string{"core", "core/config", "core/session", "sdk/conformance", "sdk/conformance/conformancetest"} {
		source += "import `" + module + "/" + pkg + "`\n"
	}
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "", source+"var (ctx context.Context; host *core.Host; id, dir string)\n"+text, 0)
	if err != nil {
		t.Fatal(err)
	}
	checker := types.Config{Importer: compiled(t), Error: func(err error) {
		if !strings.Contains(err.Error(), "not used") {
			t.Error(err)
		}
	}}
	_, _ = checker.Check("fragment", files, []*ast.File{file}, nil)
}

// compiled imports the public packages and all that they import.
func compiled(t *testing.T) types.Importer {
	exports := map[string]string{}
	list := append([]string{"list", "-deps", "-export", "-f", "{{.ImportPath}} {{.Export}}"}, public...)
	for line := range strings.Lines(goTool(t, harness.Root(), list...)) {
		pkg, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[pkg] = file
	}
	return importer.ForCompiler(token.NewFileSet(), "gc", func(pkg string) (io.ReadCloser, error) { return os.Open(exports[pkg]) })
}

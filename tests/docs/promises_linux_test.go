package docs_test

import (
	"encoding"
	"encoding/json"
	"flag"
	"go/types"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/core/mcpcheck"
	"github.com/cordon/cordon/core/session"
	"github.com/cordon/cordon/sdk/conformance"
	"github.com/cordon/cordon/tests/harness"
)

var update = flag.Bool("update", false, "rewrite the fixtures; each line that goes is a broken promise")

// facts are the lines of a fixture.
type facts map[string]bool

// keep fails for each line of the fixture that no longer holds.
func (f facts) keep(t *testing.T, fixture string) {
	if *update {
		if err := os.WriteFile("testdata/"+fixture, []byte(strings.Join(slices.Sorted(maps.Keys(f)), "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for line := range strings.Lines(read(t, "tests/docs/testdata/"+fixture)) {
		if !f[strings.TrimSpace(line)] {
			t.Errorf("%s promises: %sif the break is meant, run: go test ./tests/docs -run Keeps -update", fixture, line)
		}
	}
}

func TestTheJSONKeepsItsKeysAndTypes(t *testing.T) {
	t.Parallel()
	harness.NeedBackend(t, "landlock")
	h, now := newHost(t), facts{}
	h.useTmux()
	for _, c := range []struct {
		command, args string
		// declared has the keys that this run leaves out.
		declared reflect.Type
	}{
		{"plan", "", reflect.TypeFor[core.Plan]()},
		{"why", "deploy/key", reflect.TypeFor[core.Explanation]()},
		{"learn", "-- make", reflect.TypeFor[core.Lesson]()},
		{"doctor", "", reflect.TypeFor[[]core.Finding]()},
		{"backend ls", "", reflect.TypeFor[[]core.BackendInfo]()},
		{"backend check", "landlock --only network-off/", reflect.TypeFor[conformance.Report]()},
		{"profile ensure", "--user alice", reflect.TypeFor[core.Profile]()},
		{"profile ls", "", reflect.TypeFor[[]core.Profile]()},
		{"profile check", "--user alice", reflect.TypeFor[mcpcheck.Report]()},
		{"session start", "--user alice -p agent -- ls /", reflect.TypeFor[session.Info]()},
		{"session wait", "--user alice", nil},
		{"session ls", "", reflect.TypeFor[[]session.Info]()},
		{"session capture", "--user alice", nil},
		{"session start", "--user alice -p agent", nil},
		{"session send", "", nil},
		{"session wait", "--user alice --pattern hello", nil},
		{"session wait", "--user alice --file answer.md", nil},
		{"log", "-n 1", reflect.TypeFor[core.Event]()},
	} {
		if c.command == "session send" { // it reports nothing
			h.Run("session", "send", "--user", "alice", "hello").Expect(0)
			continue
		}
		result := h.Run(strings.Fields(c.command + " --json " + c.args)...)
		var value any
		if err := json.Unmarshal([]byte(result.Stdout), &value); err != nil {
			t.Fatalf("%s: %v\n%s", c.command, err, result.Stderr)
		}
		printed := facts{}
		printed.addValue(c.command+": $", value)
		if c.declared != nil {
			now.addType(c.command+": $", c.declared)
			for line := range printed {
				if !now[line] && c.command != "learn" { // learn adds keys to its type
					t.Errorf("%v is not what is printed: %s", c.declared, line)
				}
			}
		}
		maps.Copy(now, printed)
	}
	now.keep(t, "json-v1.txt")
}

func (f facts) addValue(at string, value any) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		f[at+" object"] = true
		for key, member := range value {
			f.addValue(at+"."+key, member)
		}
	case []any:
		f[at+" array"] = true
		for _, element := range value {
			f.addValue(at+"[]", element)
		}
	default:
		f.addType(at, reflect.TypeOf(value))
	}
}

func (f facts) addType(at string, of reflect.Type) {
	switch kind := of.Kind(); {
	case kind == reflect.String || of.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		f[at+" string"] = true
	case kind == reflect.Bool:
		f[at+" boolean"] = true
	case kind == reflect.Pointer:
		f.addType(at, of.Elem())
	case kind == reflect.Slice:
		f[at+" array"] = true
		f.addType(at+"[]", of.Elem())
	case kind == reflect.Struct:
		f[at+" object"] = true
		for _, field := range reflect.VisibleFields(of) {
			if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" && key != "-" {
				f.addType(at+"."+key, field.Type)
			}
		}
	default:
		f[at+" number"] = true
	}
}

func TestTheGoAPIKeepsItsNamesAndTypes(t *testing.T) {
	t.Parallel()
	packages, now := compiled(t), facts{}
	for path := range strings.FieldsSeq(goTool(t, harness.Root(), append([]string{"list"}, public...)...)) {
		if strings.Contains(path, "/internal/") || strings.HasSuffix(path, "/backendpb") { // the protocol has its own fixtures
			continue
		}
		pkg, err := packages.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range pkg.Scope().Names() {
			now.addObject(pkg.Name(), pkg.Scope().Lookup(name))
		}
	}
	now.keep(t, "api-v0.txt")
}

func (f facts) addObject(owner string, object types.Object) {
	if !object.Exported() {
		return
	}
	name := owner + "." + object.Name()
	if _, isType := object.(*types.TypeName); !isType {
		f[name+" "+types.TypeString(object.Type(), (*types.Package).Name)] = true
		return
	}
	f[name+" type"] = true
	receiver := object.Type()
	if !types.IsInterface(receiver) {
		receiver = types.NewPointer(receiver)
	}
	for method := range types.NewMethodSet(receiver).Methods() {
		f.addObject(name, method.Obj())
	}
	if fields, ok := object.Type().Underlying().(*types.Struct); ok {
		for field := range fields.Fields() {
			f.addObject(name, field)
		}
	}
}

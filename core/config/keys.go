package config

import (
	"bytes"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// checkKeys holds a document against the shape of Config and notes the line of
// each key. The decoder does neither well enough: it reports no positions, speaks
// of Go types, and ignores case, so that `Deny` would silently replace `deny`.
// Syntax errors are left to it.
func checkKeys(file string, text []byte) (map[string]int, error) {
	w := walker{file: file, lines: make(map[string]int, bytes.Count(text, []byte(`"`))/2), tables: map[string]int{}}
	for offset, b := range text {
		if b == '\n' {
			w.newlines = append(w.newlines, offset)
		}
	}
	root := place{shape: reflect.TypeFor[Config]()}
	table := root
	var parser unstable.Parser
	for parser.Reset(text); parser.NextExpression(); {
		var err error
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			err = w.keyValue(table, node)
		} else {
			table, err = w.header(root, node)
		}
		if err != nil {
			return nil, err
		}
	}
	return w.lines, nil
}

type walker struct {
	file     string
	newlines []int
	lines    map[string]int
	tables   map[string]int // how many [[tables]] each key has had
}

// place is a key and the Go type that it decodes into.
type place struct {
	key   string
	shape reflect.Type
	line  int
}

func (p place) child(name string, shape reflect.Type, line int) place {
	if shape.Kind() == reflect.Pointer {
		shape = shape.Elem()
	}
	return place{strings.TrimPrefix(p.key+"."+name, "."), shape, line}
}

func (w *walker) line(node *unstable.Node) int {
	before, _ := slices.BinarySearch(w.newlines, int(node.Raw.Offset))
	return before + 1
}

func (w *walker) header(root place, node *unstable.Node) (place, error) {
	at, err := w.descend(root, node.Key())
	if err != nil || at.shape.Kind() == reflect.Interface {
		return at, err
	}
	if node.Kind == unstable.ArrayTable {
		if at.shape.Kind() != reflect.Slice {
			return at, w.wrongType(at)
		}
		w.tables[at.key]++
		at = at.child(strconv.Itoa(w.tables[at.key]-1), at.shape.Elem(), at.line)
		w.lines[at.key] = at.line
	}
	if !accepts(at.shape, unstable.InlineTable) {
		return at, w.wrongType(at)
	}
	return at, nil
}

func (w *walker) keyValue(table place, node *unstable.Node) error {
	at, err := w.descend(table, node.Key())
	if err != nil {
		return err
	}
	return w.value(at, node.Value())
}

func (w *walker) descend(at place, names unstable.Iterator) (place, error) {
	for names.Next() && at.shape.Kind() != reflect.Interface {
		name := string(names.Node().Data)
		at.line = w.line(names.Node())
		switch at.shape.Kind() {
		case reflect.Map:
			at = at.child(name, at.shape.Elem(), at.line)
		case reflect.Struct:
			known := keysOf(at.shape)
			i := slices.Index(known, name)
			if i < 0 {
				return at, w.unknownKey(at, name, known)
			}
			at = at.child(name, at.shape.Field(i).Type, at.line)
		default:
			return at, w.wrongType(at)
		}
		w.lines[at.key] = at.line
	}
	return at, nil
}

func (w *walker) value(at place, node *unstable.Node) error {
	if at.shape.Kind() == reflect.Interface {
		return nil
	}
	if !accepts(at.shape, node.Kind) {
		return w.wrongType(at)
	}
	for i, items := 0, node.Children(); items.Next(); i++ {
		var err error
		if item := items.Node(); node.Kind == unstable.InlineTable {
			err = w.keyValue(at, item)
		} else {
			element := at.child(strconv.Itoa(i), at.shape.Elem(), max(at.line, w.line(item)))
			w.lines[element.key] = element.line
			err = w.value(element, item)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// keysOf lists a struct's keys by field. Fields that are not keys come last.
func keysOf(shape reflect.Type) []string {
	var keys []string
	for field := range shape.Fields() {
		if key := field.Tag.Get("toml"); key != "-" {
			keys = append(keys, key)
		}
	}
	return keys
}

func accepts(shape reflect.Type, kind unstable.Kind) bool {
	switch shape.Kind() {
	case reflect.String:
		return kind == unstable.String
	case reflect.Bool:
		return kind == unstable.Bool
	case reflect.Int:
		return kind == unstable.Integer
	case reflect.Float64:
		return kind == unstable.Integer || kind == unstable.Float
	case reflect.Slice:
		return kind == unstable.Array
	default:
		return kind == unstable.InlineTable
	}
}

func (w *walker) unknownKey(at place, name string, known []string) error {
	problem := Origin{w.file, at.line}.Errorf("unknown key %q", strings.TrimPrefix(at.key+"."+name, "."))
	switch {
	case at.key == "" && slices.Contains(keysOf(reflect.TypeFor[Policy]()), name):
		return problem.Fix("it belongs to a policy: put it under a line such as [policy.workspace]")
	case at.key != "" && slices.Contains(keysOf(reflect.TypeFor[Config]()), name):
		return problem.Fix("it is a top-level key: move it above the first [table]")
	}
	return problem.Fix("the keys here are: %s", strings.Join(known, ", "))
}

func (w *walker) wrongType(at place) error {
	want, example := "a table", "["+at.key+"]"
	switch kind := at.shape.Kind(); {
	case kind == reflect.String:
		want, example = "text in quotes", `"text"`
	case kind == reflect.Bool:
		want, example = "true or false", "true"
	case kind == reflect.Int, kind == reflect.Float64:
		want, example = "a number", "2"
	case kind == reflect.Slice && at.shape.Elem().Kind() == reflect.String:
		want, example = "a list of strings", `["first", "second"]`
	case kind == reflect.Slice:
		want, example = "a list of tables", "[["+at.key+"]]"
	}
	return Origin{w.file, at.line}.Errorf("wrong type: %s must be %s", at.key, want).Fix("write it like this: %s", example)
}

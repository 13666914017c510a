// Package mcpfile reads a curated file of MCP servers, in the format of .mcp.json.
// It starts nothing, and no error of it shows a secret.
package mcpfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/cordon/cordon/core/config"
)

// MaxSize is the size of the largest file.
const MaxSize = 1 << 20

// Empty is the text of a file with no server.
const Empty = "{\"mcpServers\": {}}\n"

// File is a checked file.
type File struct {
	// Text is the file as a sandbox gets it, with the keys that Cordon does not know.
	Text string
	// Servers are ordered by name.
	Servers []Server
}

// Server is a program to start, or else a URL. Its strings may hold ${NAME} and
// ${NAME:-default}.
type Server struct {
	Name    string            `json:"-"`
	Type    string            `json:"type"`
	Command string            `json:"command"`
	Args    []string          `json:"args"`
	Env     map[string]string `json:"env"`
	URL     string            `json:"url"`
	Headers map[string]string `json:"headers"`
}

const shape = `write it like {"mcpServers": {"db": {"command": "db-server", "args": ["--read-only"]}}}`

// Load reads the file at path, and passes each of its strings through fill.
func Load(path string, fill func(string) string) (*File, error) {
	at := config.Origin{File: path}
	text, err := readRegular(path)
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	switch {
	case err != nil:
		return nil, at.Errorf("cannot read the MCP file: %v", cmp.Or(errors.Unwrap(err), err)).Fix("check the policy's mcp")
	case len(text) > MaxSize:
		return nil, at.Errorf("the MCP file is larger than the limit of 1 MiB").Fix("check that this is the right file")
	case !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		return nil, at.Errorf("the MCP file is not UTF-8 text").Fix("save it again with the encoding UTF-8")
	}
	var document any
	if err := json.Unmarshal(text, &document); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			at.Line = 1 + bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n"))
		}
		return nil, at.Errorf("the MCP file is not JSON: %v", err).Fix("JSON has straight double quotes, no comments, and no comma before } or ]")
	}
	top, _ := mapStrings(document, fill).(map[string]any)
	servers, ok := top["mcpServers"].(map[string]any)
	if !ok {
		return nil, at.Errorf(`the MCP file has no object "mcpServers"`).Fix(shape)
	}
	f := &File{Text: encode(top)}
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		server := Server{Name: name}
		if err := server.decode(servers[name]); err != nil {
			return nil, at.Errorf("server %q %v", name, err).Fix(shape)
		}
		f.Servers = append(f.Servers, server)
	}
	if where := findSecret("", "", top); where != "" {
		return nil, at.Errorf("%s holds a literal secret, which every user could read", where).
			Fix("write ${NAME} there, and let the proxy add the secret: see `credentials` in docs/agents.md")
	}
	return f, nil
}

func readRegular(path string) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	return io.ReadAll(io.LimitReader(file, MaxSize+4))
}

// mapStrings changes a decoded JSON value in place.
func mapStrings(value any, change func(string) string) any {
	switch value := value.(type) {
	case string:
		return change(value)
	case []any:
		for i, item := range value {
			value[i] = mapStrings(item, change)
		}
	case map[string]any:
		for key, item := range value {
			value[key] = mapStrings(item, change)
		}
	}
	return value
}

func encode(decoded any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(decoded) // what was decoded can be encoded
	return text.String()
}

// decode refuses what a client would skip with no more than a warning.
func (s *Server) decode(value any) error {
	fields, ok := value.(map[string]any)
	if !ok {
		return errors.New("is not an object")
	}
	// encoding/json would take "Command" for "command" and null for "", and clients do not.
	for key, field := range fields {
		switch lower := strings.ToLower(key); {
		case !slices.Contains([]string{"type", "command", "args", "env", "url", "headers"}, lower):
		case lower != key:
			return fmt.Errorf("has the key %q, which must be written %q", key, lower)
		case holdsNull(field):
			return fmt.Errorf("has null in %q", key)
		}
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](json.Unmarshal([]byte(encode(value)), s)); ok {
		return fmt.Errorf("has a value of the wrong type (%s) in %q", wrong.Value, wrong.Field)
	}
	for name := range s.Env {
		if !isName(name) {
			return fmt.Errorf("sets %q, which is not the name of a variable", name)
		}
	}
	switch remote := s.Type == "http" || s.Type == "sse" || s.Type == "streamable-http"; {
	case s.Name == "" || strings.Trim(s.Name, nameCharacters+"-") != "":
		return errors.New("needs a name of letters, digits, - and _")
	case slices.ContainsFunc(s.texts(), func(text string) bool { return strings.Contains(text, "\x00") }):
		return errors.New("holds a NUL character")
	case remote && (s.URL == "" || s.Command != ""):
		return errors.New(`needs a "url", and no "command"`)
	case remote:
	case s.URL != "" || s.Type != "" && s.Type != "stdio":
		return errors.New(`needs "type": "http" or "sse" for a url, or "stdio" for a command`)
	case s.Command == "":
		return errors.New(`needs a "command" or a "url"`)
	}
	return nil
}

func holdsNull(value any) bool {
	switch value := value.(type) {
	case []any:
		return slices.ContainsFunc(value, holdsNull)
	case map[string]any:
		return holdsNull(slices.Collect(maps.Values(value)))
	}
	return value == nil
}

func (s Server) texts() []string {
	return slices.Concat([]string{s.Command, s.URL}, s.Args, slices.Sorted(maps.Values(s.Env)), slices.Sorted(maps.Values(s.Headers)))
}

// ToolPrefix starts the name under which an agent knows each of the server's tools.
func (s Server) ToolPrefix() string { return "mcp__" + s.Name + "__" }

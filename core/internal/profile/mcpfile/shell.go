package mcpfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Quote makes text one word of shell.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// word is a word of shell that expands as text does.
func word(text string) string {
	var shell strings.Builder
	for p := range parts(text) {
		switch {
		case isName(p.variable) && p.text == "":
			shell.WriteString(`"${` + p.variable + `}"`)
		case isName(p.variable):
			// In double quotes, shells disagree on how a default is quoted.
			fmt.Fprintf(&shell, `"${%s:-$(printf %%s %s)}"`, p.variable, Quote(p.text))
		default:
			shell.WriteString(Quote(p.text))
		}
	}
	return shell.String()
}

// Launcher is a script that starts a server which is a program. It fills in the
// variables itself, so that their values are written nowhere.
func (s Server) Launcher() string {
	var script strings.Builder
	script.WriteString("#!/bin/sh\nset --")
	for _, arg := range slices.Concat([]string{s.Command}, s.Args) {
		script.WriteString(" " + word(arg))
	}
	if len(s.Env) > 0 {
		script.WriteString("\nexport")
		for _, name := range slices.Sorted(maps.Keys(s.Env)) {
			script.WriteString(" " + name + "=" + word(s.Env[name]))
		}
	}
	return script.String() + "\nexec \"$@\"\n"
}

// Calls describes the servers to a wrapper whose program does not read this format.
// It is shell that calls functions of the wrapper's:
//
//	mcp_command NAME
//	mcp_url NAME URL [HEADER VARIABLE]...
//
// Each VARIABLE is exported, and holds that header's value.
func (f *File) Calls() string {
	var script strings.Builder
	for i, s := range f.Servers {
		if s.Command != "" {
			fmt.Fprintf(&script, "mcp_command %s\n", Quote(s.Name))
			continue
		}
		call := "mcp_url " + Quote(s.Name) + " " + word(s.URL)
		for j, header := range slices.Sorted(maps.Keys(s.Headers)) {
			variable := fmt.Sprintf("CORDON_MCP_HEADER_%d_%d", i, j)
			fmt.Fprintf(&script, "export %s=%s\n", variable, word(s.Headers[header]))
			call += " " + Quote(header) + " " + variable
		}
		script.WriteString(call + "\n")
	}
	return script.String()
}

package main

import (
	"bytes"
	"encoding/json"
	"os"
	"text/tabwriter"

	"golang.org/x/term"

	"github.com/cordon/cordon/core"
)

func printJSON[T any](value T) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := os.Stdout.Write(core.EscapeJSON(encoded.Bytes()))
	return err
}

// newTable aligns tab-separated columns on standard output when it is flushed.
func newTable() *tabwriter.Writer { return tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0) }

type colour string

const (
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
	faint  colour = "02"
)

// on colours text that goes to file, if that is a terminal.
func (c colour) on(file *os.File, text string) string {
	if os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" || !term.IsTerminal(int(file.Fd())) {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

package wire

import (
	"bytes"
	"os"
	"slices"
	"strconv"
)

// Command is the content of a Start message.
type Command struct {
	Argv []string
	Env  []string
	Dir  string
	// Files become descriptors 0, 1, 2 and so on. A nil one stays closed.
	Files []*os.File
	// Background starts a command on a terminal as a background job.
	Background bool
}

// The steps that a Reply to Start can name.
const (
	StepDirectory = "chdir"
	StepExecute   = "exec"
)

// Message encodes c.
func (c Command) Message() Message {
	m := Message{Kind: Start, Value: uint32(len(c.Argv))}
	var numbers [][]byte
	for number, file := range c.Files {
		if file != nil {
			m.Files, numbers = append(m.Files, file), append(numbers, []byte(strconv.Itoa(number)))
		}
	}
	m.Text = slices.Concat([]string{c.Dir, strconv.FormatBool(c.Background), string(bytes.Join(numbers, []byte(" ")))}, c.Argv, c.Env)
	return m
}

// Command decodes a Start message.
func (m Message) Command() (Command, error) {
	const fixed = 3
	end := fixed + int(m.Value)
	if m.Value == 0 || len(m.Text) < end {
		return Command{}, ErrMalformed
	}
	numbers := bytes.Fields([]byte(m.Text[2]))
	if len(numbers) != len(m.Files) {
		return Command{}, ErrMalformed
	}
	c := Command{Dir: m.Text[0], Background: m.Text[1] == "true", Argv: m.Text[fixed:end], Env: m.Text[end:]}
	for i, text := range numbers {
		number, err := strconv.ParseUint(string(text), 10, 16)
		if err != nil || int(number) < len(c.Files) {
			return Command{}, ErrMalformed
		}
		c.Files = append(append(c.Files, make([]*os.File, int(number)-len(c.Files))...), m.Files[i])
	}
	return c, nil
}

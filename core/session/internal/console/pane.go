package console

import (
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
)

// paneInput is the one reader of this process's terminal.
var paneInput = sync.OnceValue(func() <-chan string {
	input := make(chan string)
	go func() {
		defer close(input)
		for keys := make([]byte, 1024); ; {
			n, err := os.Stdin.Read(keys)
			if err != nil {
				return
			}
			input <- string(keys[:n])
		}
	}()
	return input
})

// Flush returns when tmux has taken in all that this process wrote, which its answer
// to a query shows. Call it last: tmux drops what is still on the way at an exit.
func Flush() {
	const query, answer = "\x1b[5n", "\x1b[0n"
	saved, err := term.MakeRaw(0)
	if err != nil {
		return
	}
	defer term.Restore(0, saved) //nolint:errcheck // the terminal may have gone
	_, _ = os.Stdout.WriteString(query)
	for patience := time.After(time.Second); ; {
		select {
		case keys, open := <-paneInput():
			if !open || strings.Contains(keys, answer) {
				return
			}
		case <-patience:
			return
		}
	}
}

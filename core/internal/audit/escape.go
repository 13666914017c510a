package audit

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Escape makes text safe to show on one line of a terminal. Control characters,
// those that change the direction of text or have no shape, and bytes that are
// not UTF-8 are written as Go writes them in a string: \n, \x1b, \u202e.
func Escape(text string) string {
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if strconv.IsGraphic(r) && r != utf8.RuneError {
			out.WriteString(text[:size])
		} else {
			quoted := strconv.QuoteToGraphic(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return out.String()
}

// EscapeJSON does the same for the output of encoding/json, which escapes only
// some of those characters. The result decodes to the same value.
func EscapeJSON(encoded []byte) []byte {
	out := make([]byte, 0, len(encoded)+1)
	for _, r := range string(encoded) {
		if r < 0x7f || strconv.IsGraphic(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}

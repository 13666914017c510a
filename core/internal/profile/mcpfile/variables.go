package mcpfile

import (
	"cmp"
	"iter"
	"strings"
)

const nameCharacters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789"

func isName(text string) bool {
	return text != "" && strings.Trim(text, nameCharacters) == "" && (text[0] < '0' || text[0] > '9')
}

// part is plain text, or a variable with text as its default.
type part struct {
	variable, text string
	hasDefault     bool
}

func parts(text string) iter.Seq[part] {
	return func(yield func(part) bool) {
		for piece := range strings.SplitAfterSeq(text, "}") {
			if start := strings.Index(piece, "${"); start >= 0 && strings.HasSuffix(piece, "}") {
				var p part
				if p.variable, p.text, p.hasDefault = strings.Cut(piece[start+2:len(piece)-1], ":-"); p.variable != "" {
					if !yield(part{text: piece[:start]}) || !yield(p) {
						return
					}
					continue
				}
			}
			if !yield(part{text: piece}) {
				return
			}
		}
	}
}

// Expand fills in the variables of text.
func Expand(text string, getenv func(string) string) string {
	var expanded strings.Builder
	for p := range parts(text) {
		if p.variable != "" {
			p.text = cmp.Or(getenv(p.variable), p.text)
		}
		expanded.WriteString(p.text)
	}
	return expanded.String()
}

// Unresolved returns a variable that the server needs and that is not set, or "".
func (s Server) Unresolved(isSet func(string) bool) string {
	for _, text := range s.texts() {
		for p := range parts(text) {
			if p.variable != "" && (!isName(p.variable) || !p.hasDefault && !isSet(p.variable)) {
				return p.variable
			}
		}
	}
	return ""
}

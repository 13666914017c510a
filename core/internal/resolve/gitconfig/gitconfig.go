// Package gitconfig reads and writes the text of git's configuration files, so
// that a launch need not start git. It opens no file and follows no include.
package gitconfig

import "strings"

// Setting is one variable. Key is "section.name" in lower case, and Subsection
// what stood in quotes between the two.
type Setting struct {
	Key, Subsection, Value string
}

// Parse returns the settings in order. It passes over what it cannot make sense
// of, where git would stop.
func Parse(text string) []Setting {
	var settings []Setting
	var section, subsection string
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
	for {
		text = strings.TrimLeft(text, " \t\r\n")
		name := text[:len(text)-len(strings.TrimLeftFunc(text, inName))]
		switch {
		case text == "":
			return settings
		case text[0] == '[':
			section, subsection, text = header(text[1:])
		case name == "":
			_, text, _ = strings.Cut(text, "\n")
		default:
			setting := Setting{section + "." + strings.ToLower(name), subsection, "true"}
			if text = strings.TrimLeft(text[len(name):], " \t"); strings.HasPrefix(text, "=") {
				setting.Value, text = value(text[1:])
			}
			settings = append(settings, setting)
		}
	}
}

func inName(r rune) bool {
	return r == '-' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
}

func header(text string) (section, subsection, rest string) {
	end := strings.IndexAny(text, "\"]\n")
	if end < 0 {
		return "", "", ""
	}
	section, subsection, _ = strings.Cut(strings.ToLower(strings.TrimSpace(text[:end])), ".")
	if text[end] != '"' {
		return section, subsection, text[end+1:]
	}
	var quoted []byte
	for end++; end < len(text) && text[end] != '"' && text[end] != '\n'; end++ {
		if text[end] == '\\' && end+1 < len(text) {
			end++
		}
		quoted = append(quoted, text[end])
	}
	return section, string(quoted), strings.TrimPrefix(text[end:], `"]`)
}

func value(text string) (value, rest string) {
	var read []byte
	quoted, kept := false, 0 // kept leaves out the blanks at the end
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\n', !quoted && (c == '#' || c == ';'):
			return string(read[:kept]), text[i:]
		case !quoted && (c == ' ' || c == '\t'):
			if len(read) > 0 {
				read = append(read, c)
			}
			continue
		case c == '"':
			quoted = !quoted
		case c == '\\' && i+1 < len(text):
			i++
			if at := strings.IndexByte("ntb", text[i]); at >= 0 {
				read = append(read, "\n\t\b"[at])
			} else if text[i] != '\n' {
				read = append(read, text[i])
			}
		default:
			read = append(read, c)
		}
		kept = len(read)
	}
	return string(read[:kept]), ""
}

// Format writes settings so that git reads back exactly these values.
func Format(settings []Setting) string {
	var text strings.Builder
	for _, s := range settings {
		section, name, _ := strings.Cut(s.Key, ".")
		if s.Subsection != "" {
			section += " " + quote(s.Subsection)
		}
		text.WriteString("[" + section + "]\n\t" + name + " = " + quote(s.Value) + "\n")
	}
	return text.String()
}

func quote(text string) string {
	for _, pair := range [][2]string{{`\`, `\\`}, {`"`, `\"`}, {"\n", `\n`}} {
		text = strings.ReplaceAll(text, pair[0], pair[1])
	}
	return `"` + text + `"`
}

// Last returns the value that wins for a key with no subsection, or "".
func Last(settings []Setting, key string) string {
	for i := len(settings) - 1; i >= 0; i-- {
		if settings[i].Key == key && settings[i].Subsection == "" {
			return settings[i].Value
		}
	}
	return ""
}

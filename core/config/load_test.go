package config

import (
	"strings"
	"testing"
)

func TestAPastedCharacterIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"backend =\u00a0'auto'": "no-break space", "backend\u00a0= 'auto'": "no-break space", "backend = \u201cauto\u201d": "U+201C", "```toml\n": "Markdown",
	} {
		if _, err := parse("config.toml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

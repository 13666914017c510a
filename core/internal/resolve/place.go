package resolve

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/cordon/cordon/core/config"
)

// Place is what the words in a written path stand for.
type Place struct {
	User    string
	Profile string
	// Home and Dir are the caller's, and absolute.
	Home string
	Dir  string
}

// Expand fills in {user} and {profile}.
func (p Place) Expand(text string) string {
	if !strings.Contains(text, "{") {
		return text
	}
	return strings.NewReplacer("{user}", p.User, "{profile}", p.Profile).Replace(text)
}

// Path makes a written path absolute. It leaves ".." in, since that depends on links.
func (p Place) Path(item config.Item) (string, error) {
	text := item.Value
	first, rest, _ := strings.Cut(text, "/")
	switch {
	case text == "" || strings.Contains(text, "\x00"):
		return "", item.Origin.Errorf("%q is not a path", text).Fix("write a path, or remove the entry")
	case first == "~" || first == "home":
		return p.Home + "/" + p.Expand(rest), nil
	case first == "cwd":
		return p.Dir + "/" + p.Expand(rest), nil
	case strings.TrimSpace(text) != text && !filepath.IsAbs(text) && !strings.HasPrefix(text, "./"):
		return "", item.Origin.Errorf("cannot expand the path %q, which has a space at its edge", text).
			Fix(`remove the space; for a file with this very name, put "./" before it`)
	case strings.HasPrefix(text, "~"), strings.HasPrefix(text, "$"):
		// Taken as a relative path, a deny spelled like this would close nothing.
		return "", item.Origin.Errorf("cannot expand the path %q", text).
			Fix(`use "~/" for your home or write the path in full; for a file with this very name, put "./" before it`)
	}
	if text = p.Expand(text); filepath.IsAbs(text) {
		return text, nil
	}
	return cmp.Or(item.Dir, p.Dir) + "/" + text, nil
}

// Package profile keeps the users' homes, and Cordon's records of them:
//
//	ROOT/USER                      the home
//	ROOT/.cordon/USER/record.json  the policy last used, and what Cordon put in the home
//	ROOT/.cordon/USER/live         locked by each live sandbox
//	ROOT/.cordon/USER/kit-DIGEST   what a sandbox may read and no sandbox can change
//
// The records lie with the homes, since several state directories may share a
// root. Every step can be repeated, by many processes at once and after a kill.
// Nothing here follows a link out of a home, or imports more of core than its
// config and its janitor.
package profile

import (
	"fmt"
	"strings"

	"github.com/google/uuid"
)

// ParseID returns the one spelling of a user's id. Only UUIDs have several:
// folding anything else could give two people the same home.
func ParseID(text string) (string, error) {
	// uuid.Parse takes any two characters for the braces.
	if id, err := uuid.Parse(text); err == nil && (len(text) != 38 || text[0] == '{' && text[37] == '}') {
		return id.String(), nil
	}
	const alphanumeric = "abcdefghijklmnopqrstuvwxyz0123456789"
	if text == "" || len(text) > 64 || !strings.Contains(alphanumeric, text[:1]) || strings.Trim(text, alphanumeric+"._@-") != "" {
		return "", fmt.Errorf("%.80q is not a user id\n  use a UUID, or up to 64 lower-case letters, digits and ._@- that start with a letter or digit", text)
	}
	return text, nil
}

package mcpfile

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// findSecret returns the place of a literal secret in a decoded JSON value, or "".
// It goes by the name that a value is given, and by the look of well-known tokens.
func findSecret(where, name string, value any) string {
	switch value := value.(type) {
	case string:
		if isSecret(name, value) {
			return where
		}
	case []any:
		flag := ""
		for i, item := range value {
			if found := findSecret(where+"."+strconv.Itoa(i), flag, item); found != "" {
				return found
			}
			if flag, _ = item.(string); !strings.HasPrefix(flag, "--") || strings.Contains(flag, "=") {
				flag = ""
			}
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if found := findSecret(strings.TrimPrefix(where+"."+key, "."), key, value[key]); found != "" {
				return found
			}
		}
	}
	return ""
}

func isSecret(name, text string) bool {
	text = strings.TrimSpace(Expand(text, func(string) string { return "" })) // defaults are literal too
	if isNamedSecret(name, text) || slices.ContainsFunc(words(text, "-_."), isToken) {
		return true
	}
	// An argument may be a header, a flag with its value, a URL or a line of shell.
	if header, value, ok := strings.Cut(text, ":"); ok && !strings.ContainsAny(header, " /") && isNamedSecret(header, strings.TrimSpace(value)) {
		return true
	}
	for _, word := range strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t\n?&;'\"", r) }) {
		if name, value, ok := strings.Cut(word, "="); ok && (isNamedSecret(name, value) || hasPassword(value)) || hasPassword(word) {
			return true
		}
	}
	return false
}

func isNamedSecret(name, value string) bool {
	if scheme, rest, _ := strings.Cut(value, " "); slices.Contains([]string{"bearer", "basic", "token"}, strings.ToLower(scheme)) {
		value = strings.TrimSpace(rest)
	}
	nameWords := words(strings.ToLower(name), "")
	if len(nameWords) == 0 || value == "" || strings.ContainsAny(value[:1], "/~$-") || strings.HasPrefix(value, "./") ||
		slices.Contains([]string{"true", "false", "0", "1", "none"}, strings.ToLower(value)) {
		return false
	}
	endsIn := func(endings ...string) bool {
		return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(nameWords[len(nameWords)-1], ending) })
	}
	if endsIn("token", "secret", "password", "passwd", "passphrase", "authorization", "cookie", "apikey") ||
		strings.HasSuffix(strings.Join(nameWords, ""), "apikey") {
		return true
	}
	// These also name things that are no secret, such as a column to sort by.
	return endsIn("key", "auth", "pass", "pwd", "pat", "credential", "credentials") && len(value) >= 12 && strings.ContainsAny(value, "0123456789")
}

func isToken(word string) bool {
	return len(word) >= 20 && strings.ContainsAny(word, "0123456789") && slices.ContainsFunc([]string{
		"sk-", "sk_live_", "sk_test_", "rk_live_", "sbp_", "sb_secret_", "ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "glpat-",
		"xoxb-", "xoxp-", "AKIA", "AIza", "eyJ",
	}, func(prefix string) bool { return strings.HasPrefix(word, prefix) })
}

func hasPassword(text string) bool {
	address, err := url.Parse(text)
	if err != nil {
		return false
	}
	password, _ := address.User.Password()
	return password != ""
}

// words splits text at all but letters, digits and the characters in also.
func words(text, also string) []string {
	return strings.FieldsFunc(text, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(also, r)
	})
}

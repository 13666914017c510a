package resolve

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/sdk/policy"
)

// move says that a variable takes the paths that start with from elsewhere: to
// its value, followed by to.
type move struct{ variable, from, to string }

var moves = [...]move{
	{"XDG_CONFIG_HOME", "~/.config/", "/"}, {"XDG_DATA_HOME", "~/.local/share/", "/"}, {"XDG_CACHE_HOME", "~/.cache/", "/"},
	{"ZDOTDIR", "~/.z", "/.z"}, {"CARGO_HOME", "~/.cargo/", "/"}, {"GRADLE_USER_HOME", "~/.gradle/", "/"},
	{"CLAUDE_CONFIG_DIR", "~/.claude/", "/"}, {"CLAUDE_CONFIG_DIR", "~/.claude.json", "/.claude.json"}, {"CODEX_HOME", "~/.codex/", "/"},
	{"GNUPGHOME", "~/.gnupg", ""}, {"PASSWORD_STORE_DIR", "~/.password-store", ""}, {"GH_CONFIG_DIR", "~/.config/gh", ""},
	{"DOCKER_CONFIG", "~/.docker", ""}, {"KUBECONFIG", "~/.kube", ""}, {"AWS_SHARED_CREDENTIALS_FILE", "~/.aws", ""},
	{"NETRC", "~/.netrc", ""}, {"NPM_CONFIG_USERCONFIG", "~/.npmrc", ""}, {"XAUTHORITY", "~/.Xauthority", ""},
}

// followMoves repeats the built-in rules where the caller's variables have moved
// their files.
func (r *resolver) followMoves() error {
	var moved []Entry
	for _, m := range moves {
		for place := range strings.SplitSeq(r.getpath(m.variable), ":") {
			for i := 0; strings.HasPrefix(place, "/") && i < len(r.out.Entries); i++ {
				e := r.out.Entries[i]
				if rest, ok := strings.CutPrefix(e.Value, m.from); ok && e.Builtin && !e.opens() {
					e.Value = place + m.to + rest
					if e.Path = e.Value; !policy.Contains(r.tree.find(e.Path).path, r.realHome) {
						moved = append(moved, e)
					}
				}
			}
		}
	}
	return r.addAll(moved)
}

// secretAround returns the deny of the usual secret that holds path, or nil.
func (r *resolver) secretAround(path string) *Entry {
	for i := range r.out.Entries {
		if e := &r.out.Entries[i]; e.secret && policy.Contains(e.Path, path) {
			return e
		}
	}
	return nil
}

// guardSecrets lets only a grant that names one of the usual secrets open it, and
// not a link to it, which a clone can bring.
func (r *resolver) guardSecrets() error {
	for _, grant := range r.out.Entries {
		if !grant.chosen() {
			continue
		}
		for _, l := range grant.links {
			if secret := r.secretAround(r.tree.find(l.Path).path); secret != nil && r.secretAround(l.Path) == nil && !r.isWayToSecret(l) {
				return grant.Origin.Errorf("%q leads through the link %s to %s, which holds secrets", grant.Value, l.Path, secret.Value).
					Fix("if that is where it should lead, name %s itself", grant.Path)
			}
		}
	}
	return nil
}

func (r *resolver) isWayToSecret(l policy.Link) bool {
	return slices.ContainsFunc(r.out.Entries, func(e Entry) bool { return e.secret && slices.Contains(e.links, l) })
}

// tooBroad reports whether dir holds the home or one of the usual secrets, and so
// may be opened only by a grant that a person wrote.
func (r *resolver) tooBroad(dir string) bool {
	return policy.Contains(dir, r.realHome) ||
		slices.ContainsFunc(r.out.Entries, func(e Entry) bool { return e.secret && policy.Contains(dir, e.Path) })
}

// Confidential returns what these policies keep from every sandbox, whether it
// applies them or not: the files with their keys, and their users' places.
func (p Place) Confidential(layers config.Layers) []Entry {
	var entries []Entry
	t := newTree(0)
	// A path that is at fault is reported when its own policy is used.
	keep := func(item config.Item, mode Mode) bool {
		item.Builtin = true
		path, err := p.Path(item)
		entry := Entry{Item: item, Mode: mode, Path: path}
		if err != nil || entry.namesCwd() || policy.Contains(t.find(path).path, t.find(p.Home).path) {
			return false
		}
		entries = append(entries, entry)
		return true
	}
	add := func(layer config.Layer, key, text string, isFile bool) {
		above, _, perUser := splitAtUser(text)
		switch {
		case strings.Contains(text, "{profile}"):
		case perUser && keep(layer.Item(key, above), Deny): // the operator's own policy may well name it
		case perUser && isFile:
			everyUsers := layer.Item(key, strings.ReplaceAll(text, "{user}", "*"))
			everyUsers.Builtin = true
			entries = append(entries, Entry{Item: everyUsers, Mode: Private})
		case isFile:
			keep(layer.Item(key, text), Private)
		}
	}
	for _, layer := range layers {
		add(layer, "mcp", layer.MCP, true)
		add(layer, "exchange", layer.Exchange, false)
		for _, credential := range layer.Credentials {
			add(layer, "credentials", credential.FromFile, true)
		}
		for _, path := range layer.Own {
			add(layer, "own", path, false)
		}
	}
	return entries
}

// splitAtUser gives the directory above the name that holds {user}, and the path
// up to the end of that name.
func splitAtUser(text string) (above, own string, perUser bool) {
	before, after, perUser := strings.Cut(text, "{user}")
	after, _, _ = strings.Cut(after, "/")
	return cmp.Or(before[:strings.LastIndexByte(before, '/')+1], "."), before + "{user}" + after, perUser
}

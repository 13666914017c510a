package resolve

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/cordon/cordon/sdk/policy"
)

// checkSpelling refuses the slips with which a rule would name an absent path, and
// so silently close nothing. A file that really has such a name is no slip.
func (r *resolver) checkSpelling(entry Entry) error {
	path, err := r.Path(entry.Item)
	if err != nil {
		return err
	}
	absent := r.Expand(strings.TrimPrefix(entry.Value, eachGrant))
	if r.tree.exists(path) {
		return nil
	}
	if meant := r.likelyMeant(entry); meant != "" {
		return entry.Origin.Errorf("%s %q means %s, which does not exist", entry.Mode, entry.Value, path).
			Fix("for the one that does, write %q; otherwise write the path in full", meant)
	}
	for dir := filepath.Dir(path); dir != "/"; dir = filepath.Dir(dir) {
		if rest, ok := strings.CutPrefix(path, dir+"/"); ok && len(rest) < len(absent) && r.tree.exists(dir) {
			absent = rest
			break
		}
	}
	problem, remedy := slip(absent)
	for _, separator := range []string{",", ":"} {
		if first, _, ok := strings.Cut(absent, separator); ok && first != "" && !strings.Contains(first, "{") && r.tree.exists(strings.TrimSuffix(path, absent)+first) {
			problem, remedy = "looks like a list", "give each path as an entry, or a flag, of its own"
		}
	}
	if problem == "" {
		return nil
	}
	return entry.Origin.Errorf("%s %q names nothing that exists, and %s", entry.Mode, entry.Value, problem).Fix("%s", remedy)
}

// likelyMeant returns the file that an absent relative path would name if it started
// where people often think that it does, or "".
func (r *resolver) likelyMeant(entry Entry) string {
	from := func(dir string) string {
		if f := r.tree.find(dir + "/" + entry.Value); f.kind != policy.Absent && dir != "" {
			return f.path
		}
		return ""
	}
	switch {
	case filepath.IsAbs(entry.Value):
	case entry.Dir != "" && entry.Mode == Private:
		return cmp.Or(from(r.Home), from(r.Dir))
	case entry.Dir != "":
	case strings.HasPrefix(entry.Value, "home/") && from(r.Dir) != "":
		return "./" + entry.Value
	case r.DirChosen && policy.Contains(r.tree.find(r.Dir).path, from(r.getpath("PWD"))):
		return from(r.getpath("PWD"))
	}
	return ""
}

func slip(text string) (problem, remedy string) {
	for name := range strings.SplitSeq(text, "/") {
		_, braced, _ := strings.Cut(name, "{")
		braced, _, _ = strings.Cut(braced, "}")
		switch {
		case strings.TrimSpace(name) != name:
			return "has a space at the edge of a name", "remove the space"
		case strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
			return "holds an invisible character", "type the path again"
		case strings.Contains(name, "$"):
			return "variables are not expanded", `write the path in full; "~", {user} and {profile} are expanded`
		case strings.ContainsAny(name, "{}") && !strings.Contains(braced, ","):
			return "{" + braced + "} is not a known word there", `use {user} or {profile}, "{grant}/" at the start, or {a,b} for a choice within one name`
		case strings.Trim(name, `"'“”‘’`) != name:
			return "has quotation marks inside", "remove them"
		case strings.Contains(name, `\`) && !isPattern(name):
			return "holds a backslash", `separate names with "/", and write a space as it is`
		case strings.HasPrefix(name, "!"):
			return `"!" does not negate`, "to open a path again, grant it"
		}
	}
	return "", ""
}

// checkRelative refuses a rule such as deny = [".env"] in a config file. It starts
// at that file's directory, where its author seldom means it.
func (r *resolver) checkRelative() error {
	for _, entry := range r.relative {
		first, _, _ := strings.Cut(r.Expand(entry.Value), "/")
		if entry.Dir == "" || slices.Contains([]string{"", "~", "home", "cwd", "**", "{grant}"}, first) {
			continue
		}
		start, _ := splitPattern(entry.Value)
		configDir, path := r.tree.find(entry.Dir).path, r.tree.find(entry.Dir+"/"+r.Expand(start))
		grant, _ := r.granted.Deciding(path.path)
		exists := path.path != configDir && !os.IsNotExist(path.err)
		besideConfig := grant.Path != "" && (policy.Contains(configDir, grant.Path) || !policy.Contains(grant.Path, configDir))
		if !exists && !besideConfig {
			return entry.Origin.Errorf("%s %q starts at the config's directory %s, where it matches nothing", entry.Mode, entry.Value, entry.Dir).
				Fix("write %q for the working directory, %q for any depth of every grant, or the path in full", "cwd/"+entry.Value, "**/"+entry.Value)
		}
	}
	return nil
}

package resolve

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/sdk/policy"
)

// eachGrant starts a path that applies at the root of every granted directory.
const eachGrant = "{grant}/"

// containerApp is where many container images keep the service itself, inside the
// /usr that base grants. It is closed only if it exists, since that splits the grant.
const containerApp = "/usr/src/app"

// protect adds the rules that depend on what was granted.
func (r *resolver) protect() error {
	var entries []Entry
	if r.tree.exists(containerApp) {
		entries = append(entries, Fixed(Deny, policy.Closed, containerApp, "built-in: a container's own service"))
	}
	var readable, writable []string
	for _, grant := range r.out.Entries {
		switch {
		case grant.Mode != Grant || !grant.chosen() || grant.Kind != policy.Directory:
		case grant.Access == policy.Write:
			writable = append(writable, grant.Path)
		default:
			if readable = append(readable, grant.Path); r.Named {
				entries = append(entries, secretsIn(grant.Path, isServiceSecret)...)
			}
		}
	}
	if top := r.checkout.top; top != "" && r.granted.Access(top) == policy.Closed {
		readable, entries = append(readable, top), append(entries, secretsIn(top, isUntrackedEnv)...)
	}
	if len(writable) > 0 {
		writable = append(writable, r.projectsAround()...)
		entries = append(append(r.filesThatGitObeys(writable), entries...), r.programsOfTheHost()...)
	}
	slices.Sort(writable)
	for i, root := range slices.Concat(readable, slices.Compact(writable)) {
		for _, entry := range r.perGrant {
			if entry.closes() || i >= len(readable) {
				entry.Path = join(root, r.Expand(strings.TrimPrefix(entry.Value, eachGrant)))
				if err := r.add(entry); err != nil {
					return err
				}
			}
		}
	}
	return r.addAll(entries)
}

// projectsAround lists the writable checkouts around the working directory. There
// may be several, since a .git that a sandbox made must not hide the real one.
func (r *resolver) projectsAround() (tops []string) {
	for dir := r.tree.find(r.Dir).path; dir != "/"; dir = filepath.Dir(dir) {
		if r.granted.Access(dir) == policy.Write && r.tree.exists(dir+"/.git") {
			tops = append(tops, dir)
		}
	}
	return tops
}

// programsOfTheHost keeps the directories on PATH read-only where only a grant of
// the whole home opens them. Those of the project, such as .venv/bin, are its own.
func (r *resolver) programsOfTheHost() (entries []Entry) {
	if r.granted.Access(r.realHome) != policy.Write {
		return nil
	}
	projects := append(r.projectsAround(), r.tree.find(r.Dir).path)
	for _, e := range r.out.Entries {
		if e.chosen() && e.Access == policy.Write {
			projects = append(projects, e.Path)
		}
	}
	for _, dir := range filepath.SplitList(r.getenv("PATH")) {
		path := r.tree.find(dir).path
		inProject := func(top string) bool { return policy.Contains(top, path) && !policy.Contains(top, r.realHome) }
		if filepath.IsAbs(dir) && !policy.Contains(path, r.realHome) && !slices.ContainsFunc(projects, inProject) {
			entries = append(entries, Fixed(ReadOnly, policy.Read, dir, "built-in: programs on PATH"))
		}
	}
	return entries
}

// secretsIn closes the secrets at the top of a checkout.
func secretsIn(dir string, isSecret func(name string) bool) (entries []Entry) {
	for _, file := range list(dir) {
		if isSecret(file.Name()) {
			entries = append(entries, Fixed(Deny, policy.Closed, join(dir, file.Name()), "built-in: a checkout's secrets"))
		}
	}
	return entries
}

func isServiceSecret(name string) bool { return strings.HasPrefix(name, ".env") || name == ".mcp.json" }

// isUntrackedEnv leaves out the samples, which git must be able to read.
func isUntrackedEnv(name string) bool {
	return strings.HasPrefix(name+".", ".env.") && !slices.Contains([]string{".example", ".sample", ".template", ".dist"}, filepath.Ext(name))
}

// isDenied reports whether a rule closes path or a directory above it.
func (r *resolver) isDenied(path string) bool {
	return slices.ContainsFunc(r.out.Entries, func(e Entry) bool { return e.closes() && policy.Contains(e.Path, path) })
}

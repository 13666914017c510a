package core

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/core/internal/resolve"
	"github.com/cordon/cordon/sdk/policy"
)

// Change is an edit of a policy: a rule to remove, a flag to add, or both.
type Change struct {
	// Allows is "read", "write" or "connect".
	Allows string       `json:"allows"`
	Remove *WrittenRule `json:"remove,omitempty"`
	// Flag is "--ro", "--rw", "--own", "--allow-host" or "--allow-socket".
	Flag  string `json:"flag,omitempty"`
	Value string `json:"value,omitempty"`
}

// Apply returns p with the change's Flag, as the flag would add it. It leaves
// Remove to the caller, since that rule may stand in another policy.
func (c Change) Apply(p config.Policy) config.Policy {
	add := func(list *[]string, value string) { *list = append(slices.Clip(*list), value) }
	switch c.Flag {
	case "--ro", "--rw":
		add(&p.Grants, c.Value+":"+c.Flag[2:])
	case "--own":
		add(&p.Own, c.Value)
	case "--allow-host":
		add(&p.Hosts, c.Value)
	case "--allow-socket":
		add(&p.Sockets, c.Value)
	}
	return p
}

func grantChange(path string, access policy.Access) Change {
	allows := map[policy.Access]string{policy.Read: "read", policy.Write: "write"}[access]
	return Change{Allows: allows, Flag: "--" + access.String(), Value: path}
}

// offerGrant looks for the smallest change that gives the access.
func (v *view) offerGrant(ctx context.Context, e *Explanation, asked string, r ruling, access policy.Access) {
	to := follow(asked)
	grant := grantChange(to.existing, access)
	candidates := []Change{grant}
	if len(to.steps) > 0 { // a grant keeps the links by which it is spelled
		for !exists(asked) {
			asked = filepath.Dir(asked)
		}
		candidates = append(candidates, grantChange(asked, access))
	}
	if r.entry != nil && r.entry.Mode == resolve.Own && !r.entry.Builtin {
		grant = Change{Allows: grant.Allows, Flag: "--own", Value: to.existing}
		candidates = append(candidates, grant)
	}
	if r.entry != nil && !r.entry.Builtin { // at the same depth, the narrower rule would win
		grant.Remove = writtenRule(*r.entry)
		candidates = append(candidates, Change{Allows: grant.Allows, Remove: grant.Remove}, grant)
	}
	found := v.offer(ctx, e, candidates, func(changed *view) bool { return changed.rule(to).access >= access })
	switch {
	case to.absent() && !found:
		e.Notes = append(e.Notes, "only what exists can be granted: create it outside the sandbox, and ask again")
	case to.absent() && e.Changes[len(e.Changes)-1].Flag != "":
		e.Notes = append(e.Notes, "to grant less than that whole directory, create this path first and grant just it")
	case !found:
		e.Notes = append(e.Notes, "no single change to the policy lets the sandbox "+grant.Allows+" it")
	}
}

// offer adds the first candidate with which the policy really resolves, and works.
func (v *view) offer(ctx context.Context, e *Explanation, candidates []Change, works func(*view) bool) bool {
	for _, change := range candidates {
		host, spec := v.host, v.spec
		if change.Remove != nil {
			host = &Host{options: host.options, places: host.places, backends: host.backends}
			policies := maps.Clone(host.options.Config.Policies)
			for name, p := range policies {
				policies[name] = change.Remove.from(p)
			}
			host.options.Config.Policies, spec.Policy = policies, change.Remove.from(spec.Policy)
		}
		spec.Policy = change.Apply(spec.Policy)
		if changed, err := host.newView(ctx, spec); err == nil && (changed.problem == "" || v.problem != "") && works(changed) {
			e.Changes = append(e.Changes, change)
			return true
		}
	}
	return false
}

// from returns p without the rule.
func (r WrittenRule) from(p config.Policy) config.Policy {
	lists := map[resolve.Mode]*[]string{resolve.Grant: &p.Grants, resolve.Own: &p.Own, resolve.Deny: &p.Deny, resolve.ReadOnly: &p.ReadOnly}
	if list := lists[resolve.Mode(r.Key)]; list != nil {
		*list = slices.DeleteFunc(slices.Clone(*list), func(value string) bool { return value == r.Value })
	}
	return p
}

// Argument is the change's flag and value, quoted for a shell and safe for a terminal.
func (c Change) Argument() string { return c.Flag + " " + Quote(c.Value) }

// Quote makes text one word for a shell, and safe to print on a terminal.
func Quote(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-+:,@%"
	switch {
	case text != "" && strings.Trim(text, plain) == "":
		return text
	case Escape(text) == text && !strings.Contains(text, `\`): // fish reads a backslash even in quotes
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	return "$'" + Escape(strings.NewReplacer(`\`, `\\`, "'", `\x27`).Replace(text)) + "'"
}

//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/cordon/cordon/sdk"
	"github.com/cordon/cordon/sdk/policy"
)

const common = "caps.drop all\nnonewprivs\nipc-namespace\nprivate-dev\nkeep-config-pulse\nkeep-var-tmp\nwritable-var\nwritable-var-log\n"

// translate writes a firejail profile, in which the program at self can run.
func translate(p policy.Policy, self string) (profile []byte, gaps []sdk.Gap, err error) {
	rules := p.Paths
	if rules.Access(self) == policy.Closed {
		rules = policy.NewRules(append(slices.Clone(rules), policy.Rule{Path: self, Access: policy.Read, Kind: policy.File})...)
	}
	profile = []byte(common)
	if !p.HostNetwork {
		profile = append(profile, "net none\n"...)
	}
	awkward := regexp.MustCompile(`[^\w/.+:=@[:^ascii:]-]`)
	add := func(command, path string) {
		// A profile has no quoting. It has patterns, so "?" stands in for what it would misread.
		pattern := awkward.ReplaceAllString(path, "?")
		if matches, _ := filepath.Glob(pattern); pattern != path && len(matches) != 1 {
			err = fmt.Errorf("firejail cannot name the path %q\n  rename it, or choose another backend", path)
		}
		profile = fmt.Appendf(profile, "%s %s\n", command, pattern)
	}
	// Firejail starts with everything open. A whitelist empties the top directory
	// that it is in; what no whitelist can reach is closed entry by entry.
	var closeAround func(dir string)
	closeAround = func(dir string) {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			switch path := filepath.Join(dir, entry.Name()); {
			case entry.Type() == os.ModeSymlink || rules.Access(path) != policy.Closed || path == "/run/firejail":
			case len(rules.Beneath(path)) == 0 && path != "/dev" && path != "/run":
				add("blacklist", path)
			case whitelistable(path) || path == "/dev":
				add("read-only", path)
			default:
				closeAround(path)
			}
		}
	}
	closeAround("/")
	add("read-only", "/")
	for _, link := range p.Links {
		if whitelistable(link.Path) && rules.Access(link.Path) == policy.Closed && filepath.Dir(link.Path) != "/" {
			add("whitelist", link.Path)
		}
	}
	pinned := map[string]bool{}
	for _, rule := range rules {
		above, _ := rules.Deciding(filepath.Dir(rule.Path))
		if rule.Kind == policy.Absent || policy.Contains("/dev", rule.Path) && !rules.Narrows(rule) {
			continue // Cordon counts an absent path as not held
		}
		if rule.Kind == policy.Symlink {
			gaps = append(gaps, sdk.Gap{Path: rule.Path, Reason: "firejail cannot protect a symbolic link"})
			continue
		}
		if above.Access == policy.Closed && whitelistable(rule.Path) && filepath.Dir(rule.Path) != "/" {
			add("whitelist", rule.Path)
		}
		// A mount point cannot be renamed, so the way to a rule becomes a row of them.
		for i := len(above.Path) + 1; above.Access == policy.Write && i < len(rule.Path); i++ {
			if dir := rule.Path[:i]; rule.Path[i] == '/' && !pinned[dir] {
				pinned[dir] = true
				add("read-only", dir)
				add("read-write", dir)
			}
		}
		add([]string{"blacklist", "read-only", "read-write"}[rule.Access], rule.Path)
	}
	return profile, gaps, err
}

func whitelistable(path string) bool {
	return !slices.ContainsFunc([]string{"/dev", "/proc", "/run", "/sys"}, func(dir string) bool { return policy.Contains(dir, path) })
}

package seatbelt

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/sdk/policy"
)

// A rule on a specific operation outranks a later one on the wildcard. So every
// rule on a tree names each specific operation that any rule here uses.
const (
	reading = "file-read* file-read-data file-read-metadata file-clone file-map-executable process-exec"
	writing = "file-write* file-write-create file-write-unlink file-link"
	moving  = "file-write-create file-write-unlink file-link"
)

// dataVolume holds most of the file system a second time, through firmlinks.
const dataVolume = "/System/Volumes/Data"

// systemPaths is what programs on macOS read besides the policy's system grants.
func systemPaths() []string {
	return []string{
		"/System/Library", "/System/Volumes/Preboot/Cryptexes", "/System/Cryptexes", "/usr/lib", "/Library/Apple",
		"/Library/Developer/CommandLineTools", "/private/var/select", "/private/var/db/xcode_select_link",
		"/private/var/db/dyld", "/private/var/db/timezone",
	}
}

func (p *profile) files(rules policy.Policy) error {
	paths, err := withDataVolume(rules.Paths)
	if err != nil {
		return err
	}
	p.comment("The system's libraries and developer tools")
	for _, dir := range systemPaths() {
		p.rule("allow", reading, `(subpath "`+dir+`")`)
	}
	p.comment("The policy, from shallow to deep: the last match decides")
	for _, rule := range shallowFirst(paths) {
		p.access(rule, paths.Narrows(rule))
	}
	p.comment("The way to each open place: metadata, but no listing")
	for _, step := range approaches(rules) {
		if paths.Access(step) == policy.Closed {
			p.rule("allow", "file-read-metadata", p.filter("literal", step))
		}
	}
	p.comment("What has a rule or leads to one stays where it is")
	var ruled []string
	for _, rule := range paths {
		ruled = append(ruled, rule.Path)
	}
	for _, pinned := range withAncestors(ruled) {
		if paths.Access(pinned) == policy.Write {
			p.rule("deny", moving, p.filter("literal", pinned))
		}
	}
	return nil
}

func (p *profile) access(rule policy.Rule, narrows bool) {
	tree := p.filter("subpath", rule.Path)
	control := ""
	if policy.Contains("/dev", rule.Path) || rule.Path == "/" {
		control = " file-ioctl"
	}
	switch {
	case rule.Access == policy.Write:
		p.rule("allow", reading+" "+writing+control, tree)
	case rule.Access == policy.Closed:
		p.rule("deny", reading+" "+writing+control, tree)
	case narrows:
		p.rule("deny", writing+control, tree)
	default:
		p.rule("allow", reading, tree)
	}
}

// shallowFirst orders by depth, and the narrower last. Unlike tree order, that
// stays right where the file system ignores case and two spellings meet.
func shallowFirst(rules policy.Rules) policy.Rules {
	depth := func(r policy.Rule) int { return strings.Count(strings.TrimSuffix(r.Path, "/"), "/") }
	return slices.SortedStableFunc(slices.Values(rules), func(a, b policy.Rule) int {
		return cmp.Or(cmp.Compare(depth(a), depth(b)), cmp.Compare(b.Access, a.Access))
	})
}

// withDataVolume repeats the rules under their second spelling where a grant
// reaches that, since reports differ on which spelling Seatbelt matches.
func withDataVolume(rules policy.Rules) (policy.Rules, error) {
	if inside := rules.Beneath(dataVolume); len(inside) > 0 {
		return nil, fmt.Errorf("a rule for %s would match nothing\n  write it as %s", inside[0].Path, strings.TrimPrefix(inside[0].Path, dataVolume))
	}
	if rules.Access(dataVolume) == policy.Closed {
		return rules, nil
	}
	both := slices.Clone(rules)
	both = append(both, policy.Rule{Path: dataVolume, Access: rules.Access("/"), Kind: policy.Directory})
	for _, rule := range rules {
		if !policy.Contains("/System", rule.Path) && rule.Path != "/" {
			rule.Path = dataVolume + rule.Path
			both = append(both, rule)
		}
	}
	return policy.NewRules(both...), nil
}

// approaches lists what a path look-up passes on its way to an open place.
func approaches(p policy.Policy) []string {
	ends := append([]string{"/etc", "/tmp", "/var", "/dev"}, p.Sockets...)
	for _, dir := range systemPaths() {
		ends = append(ends, path.Dir(dir))
	}
	for _, link := range p.Links {
		ends = append(ends, link.Path)
	}
	for _, rule := range p.Paths {
		if rule.Access != policy.Closed {
			ends = append(ends, rule.Path)
		}
	}
	return withAncestors(ends)
}

// withAncestors returns paths and their ancestors below the root, each once.
func withAncestors(paths []string) []string {
	var all []string
	for _, p := range paths {
		for ; len(p) > 1; p = path.Dir(p) {
			all = append(all, p)
		}
	}
	slices.SortFunc(all, policy.ComparePaths)
	return slices.Compact(all)
}

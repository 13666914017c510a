package bwrap

import (
	"path/filepath"
	"slices"

	"github.com/cordon/cordon/plugin-bwrap/internal/pid1"
	"github.com/cordon/cordon/sdk"
	"github.com/cordon/cordon/sdk/policy"
	"github.com/cordon/cordon/sdk/seccomp"
)

// content is what stands at a place in the sandbox.
type content uint8

const (
	hostPath   content = iota // the host's own file or directory
	hostDevice                // the same, and its devices can be opened
	closed                    // nothing: it can at most be passed through
	scratch                   // an empty, writable directory in memory
	ownProc
	ownDev
	link
	keptLink // a link of the host's that must not be replaced
)

// place is one path of the sandbox's file system, with all beneath it that has
// no place of its own.
type place struct {
	policy.Rule
	content content
	// source is a link's target, or the host's path if that is not Path.
	source string
	// late leaves the mount to the first process.
	late bool
}

// view is the file system that a request calls for, and what it leaves open.
type view struct {
	sdk.Request
	// rules are the policy's rules, without those that mounts do not hold.
	rules    policy.Rules
	places   []place
	gaps     []sdk.Gap
	provides []policy.Rule
	filter   seccomp.Options
	covers   []pid1.Cover
}

func newView(request sdk.Request) (*view, error) {
	v := &view{Request: request}
	v.chooseRules()
	v.addTmp()
	v.addProc()
	if err := v.addDev(); err != nil {
		return nil, err
	}
	for _, rule := range v.rules {
		if !policy.Contains("/proc", rule.Path) && !policy.Contains("/dev", rule.Path) {
			v.addRule(rule)
		}
	}
	if err := v.addSockets(); err != nil {
		return nil, err
	}
	for _, l := range v.Policy.Links {
		if !madeWithDev(l.Path) {
			v.places = append(v.places, place{Rule: policy.Rule{Path: l.Path}, content: link, source: l.Target})
		}
	}
	return v, nil
}

// chooseRules divides the rules between mounts and gaps.
func (v *view) chooseRules() {
	all := v.Policy.Paths
	watched := watchedDirectories(all)
	crowded := len(slices.DeleteFunc(slices.Clone(all), func(r policy.Rule) bool { return r.Kind != policy.Directory || !all.Narrows(r) })) > crowd
	var held []policy.Rule
	for _, rule := range all {
		// Where the inner backend watches anyway, a read-only mount would only slow the start.
		betterInside := rule.Kind != policy.Directory || rule.Access == policy.Read && watched[filepath.Dir(rule.Path)]
		switch narrows := all.Narrows(rule); {
		case narrows && v.Wraps && betterInside:
			v.gaps = append(v.gaps, sdk.Gap{Path: rule.Path, Reason: "a mount would not outlast the path's replacement"})
		case narrows && v.Wraps && crowded:
			v.gaps = append(v.gaps, sdk.Gap{Path: rule.Path, Reason: "there are too many rules to mount each"})
		case !narrows || rule.Kind != policy.Absent: // Cordon itself counts the others as Changing gaps
			held = append(held, rule)
		}
	}
	v.rules = policy.NewRules(held...)
	if v.Wraps {
		v.mergeGrants("/etc")
	}
}

// watchedDirectories finds those that lead to a rule on a file, a link or an
// absent path, which an inner backend has to watch.
func watchedDirectories(rules policy.Rules) map[string]bool {
	watched := map[string]bool{}
	for _, rule := range rules {
		if rule.Kind != policy.Directory && rules.Narrows(rule) {
			for _, dir := range between("/", rule.Path) {
				watched[dir] = true
			}
		}
	}
	return watched
}

// mergeGrants shows dir with one mount in place of one for each granted entry.
// The inner backend opens just those entries.
func (v *view) mergeGrants(dir string) {
	if _, ruled := v.rules.Deciding(dir); ruled || len(v.rules.Beneath(dir)) < 2 {
		return
	}
	v.rules = policy.NewRules(append(v.rules, policy.Rule{Path: dir, Access: policy.Read, Kind: policy.Directory})...)
	v.leave(policy.Files, dir+" is mounted whole")
}

// leave hands a feature to the inner backend.
func (v *view) leave(feature policy.Feature, reason string) {
	if !slices.ContainsFunc(v.gaps, func(g sdk.Gap) bool { return g.Feature == feature }) {
		v.gaps = append(v.gaps, sdk.Gap{Feature: feature, Reason: reason})
	}
}

func (v *view) addRule(rule policy.Rule) {
	what := hostPath
	if rule.Kind == policy.Symlink {
		what = keptLink
	} else if rule.Access == policy.Closed {
		what = closed
	}
	v.places = append(v.places, place{Rule: rule, content: what})
}

// provide adds a directory that belongs to this sandbox alone.
func (v *view) provide(dir string, access policy.Access, what content) {
	rule := policy.Rule{Path: dir, Access: access, Kind: policy.Directory}
	v.places = append(v.places, place{Rule: rule, content: what})
	v.provides = append(v.provides, rule)
}

// showProgram returns a path at which the sandbox finds the host's program.
func (v *view) showProgram(path string) string {
	if v.rules.Access(path) != policy.Closed {
		return path
	}
	const inside = "/dev/.cordon-init"
	v.places = append(v.places, place{Rule: policy.Rule{Path: inside, Access: policy.Read, Kind: policy.File}, content: hostPath, source: path})
	return inside
}

package stack

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/sdk"
	"github.com/cordon/cordon/sdk/policy"
)

// leftovers is what the layers so far have not held.
type leftovers struct {
	policy  policy.Policy
	needs   policy.Features
	settled policy.Features
	gaps    []sdk.Gap
	// watched are closed directories that stay closed only while they stay in place.
	watched            []string
	automatic, started bool
}

func newLeftovers(p policy.Policy, job Job) *leftovers {
	left := &leftovers{policy: p, needs: p.Needs(), automatic: job.Backend == Auto}
	if job.Trace {
		left.needs = append(left.needs, policy.Trace)
	}
	return left
}

// share lists the features that layer is to hold.
func (l *leftovers) share(layer Layer) (policy.Features, error) {
	var hold policy.Features
	current := l.policy.Needs()
	for _, f := range layer.Features {
		wanted := l.needs.Has(f) || comforts.Has(f)
		if pathFeatures.Has(f) {
			wanted = current.Has(f) || f == policy.ChangingPaths
		}
		isHole := slices.ContainsFunc(openings, func(o struct{ hole, wall policy.Feature }) bool { return o.hole == f })
		if wanted && !isHole && !l.settled.Has(f) {
			hold = append(hold, f)
		}
	}
	for _, o := range openings {
		switch {
		case !hold.Has(o.wall):
		case layer.Features.Has(o.hole) && (l.needs.Has(o.hole) || o.hole == policy.PrivateNetwork):
			hold = append(hold, o.hole)
		case l.needs.Has(o.hole):
			return nil, &Refusal{
				fmt.Sprintf("backend %s cannot hold this policy: it lacks the feature %s (%s)", layer.Name, o.hole, o.hole.Meaning()),
				"choose a backend that can; see: cordon backend ls",
			}
		}
	}
	return hold, nil
}

// subtract takes away what layer's launch holds.
// Backed says that a layer further in holds changing paths.
func (l *leftovers) subtract(layer Layer, hold policy.Features, launch sdk.Launch, backed bool) {
	paths := l.pathGaps(layer, launch.Gaps)
	if !layer.Features.Has(policy.ChangingPaths) {
		l.guardDirectories(paths, backed)
	}
	var gaps []sdk.Gap
	for _, rule := range l.policy.Paths {
		if gap, ok := paths[rule.Path]; ok {
			gaps = append(gaps, gap)
		}
	}
	for _, gap := range l.gaps {
		if gap.Path == "" && !hold.Has(gap.Feature) {
			gaps = append(gaps, gap)
		}
	}
	for _, gap := range launch.Gaps {
		if gap.Path == "" && hold.Has(gap.Feature) {
			gaps = append(gaps, gap)
		}
	}
	for _, f := range hold {
		partly := slices.ContainsFunc(gaps, func(g sdk.Gap) bool { return g.Path == "" && g.Feature == f })
		// A path that is left to the next layer needs its metadata held there too.
		if !partly && !pathFeatures.Has(f) && f != policy.OwnServers && (f != policy.Metadata || len(paths) == 0) {
			l.settled = append(l.settled, f)
		}
	}
	l.gaps, l.started = gaps, true
	if layer.Features.Has(policy.Files) {
		l.policy.Paths = innerRules(l.policy.Paths, paths, launch.Provides)
	}
	if l.settled.Has(policy.NetworkOff) {
		l.policy.HostNetwork, l.policy.Ports, l.policy.Published = true, nil, nil
	}
	l.policy.HideProcesses = l.policy.HideProcesses && !l.settled.Has(policy.HideProcesses)
}

// pathGaps finds the rules that neither this layer nor one around it holds: those
// that it reports, and those that its features do not cover.
func (l *leftovers) pathGaps(layer Layer, reported []sdk.Gap) map[string]sdk.Gap {
	gaps := map[string]sdk.Gap{}
	note := func(gap sdk.Gap) {
		if old, ok := gaps[gap.Path]; gap.Path != "" && (!ok || old.Changing && !gap.Changing) {
			gaps[gap.Path] = gap
		}
	}
	for _, gap := range reported {
		note(gap)
	}
	for _, rule := range l.policy.Paths {
		switch feature := rule.NestedFeature(); {
		case !l.policy.Paths.Narrows(rule):
		case !layer.Features.Has(feature):
			note(sdk.Gap{Path: rule.Path, Feature: feature})
		case rule.Kind != policy.Directory && !layer.Features.Has(policy.ChangingPaths):
			note(sdk.Gap{Path: rule.Path, Changing: true, Reason: "not held once the path is created or replaced"})
		}
	}
	if !l.started {
		return gaps
	}
	both := map[string]sdk.Gap{}
	for _, outer := range l.gaps {
		if gap, ok := gaps[outer.Path]; ok {
			gap.Changing = gap.Changing || outer.Changing
			both[gap.Path] = gap
		}
	}
	return both
}

// guardDirectories deals with the host replacing a directory that this layer holds
// by its inode. The rule goes to the layer further in. A stack that was chosen by
// name makes one exception, where that would split the reads of a writable directory
// and so keep new programs there from running. What no layer holds is watched.
func (l *leftovers) guardDirectories(gaps map[string]sdk.Gap, backed bool) {
	rules := l.policy.Paths
	split := map[string]bool{}
	for path := range gaps {
		for closed := rules.Access(path) == policy.Closed; closed && path != "/"; {
			path = filepath.Dir(path)
			split[path] = true
		}
	}
	for _, rule := range rules {
		if _, isGap := gaps[rule.Path]; isGap || rule.Kind != policy.Directory || !rules.Narrows(rule) {
			continue
		}
		parent := filepath.Dir(rule.Path)
		switch closed := rule.Access == policy.Closed; {
		case backed && (l.automatic || !closed || split[parent] || rules.Access(parent) == policy.Read):
			gaps[rule.Path] = sdk.Gap{Path: rule.Path, Changing: true}
		case closed:
			l.watched = append(l.watched, rule.Path)
		}
	}
}

// innerRules keeps the grants and the gaps. A narrowing that the outer layer holds
// is dropped, so that it costs the inner one nothing.
func innerRules(outer policy.Rules, gaps map[string]sdk.Gap, provided []policy.Rule) policy.Rules {
	fences := fencesIn(provided, outer, gaps)
	all := slices.Concat(outer, provided, slices.Collect(maps.Values(fences)))
	slices.SortStableFunc(all, func(a, b policy.Rule) int { return policy.ComparePaths(a.Path, b.Path) })
	var kept policy.Rules
	for _, rule := range all {
		_, isGap := gaps[rule.Path]
		_, isFence := fences[rule.Path]
		last := len(kept) - 1
		switch {
		case last >= 0 && kept[last].Path == rule.Path:
			if !isGap && rule.Access > kept[last].Access {
				kept[last] = rule
			}
		case isGap || isFence || rule.Access > kept.Access(rule.Path):
			kept = append(kept, rule)
		}
	}
	return policy.NewRules(kept...)
}

// fencesIn stops a provided place, such as a private /tmp, from covering the closed
// directories in it that lead to a gap. The inner layer would have to grant their
// entries one by one, and cannot list them.
func fencesIn(provided []policy.Rule, outer policy.Rules, gaps map[string]sdk.Gap) map[string]policy.Rule {
	fences := map[string]policy.Rule{}
	for _, place := range provided {
		for _, rule := range outer.Beneath(place.Path) {
			name, _, _ := strings.Cut(strings.TrimPrefix(rule.Path[len(place.Path):], "/"), "/")
			dir := filepath.Join(place.Path, name)
			if _, isGap := gaps[rule.Path]; !isGap || dir == rule.Path || outer.Access(dir) != policy.Closed {
				continue
			}
			if old, ok := fences[dir]; !ok || rule.Access < old.Access {
				fences[dir] = policy.Rule{Path: dir, Access: rule.Access, Kind: policy.Directory}
			}
		}
	}
	return fences
}

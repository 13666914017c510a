package core

import (
	"cmp"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/core/internal/resolve"
	"github.com/cordon/cordon/sdk/policy"
	"github.com/cordon/cordon/sdk/refusal"
)

const (
	// mergeAt is how many grants in one directory become a grant of that.
	mergeAt = 3
	// maxChanges is far more than anyone reviews.
	maxChanges = 500
)

// Hint is what Cordon has to say about one or more refusals. Target and Reason may
// hold text from the sandbox: pass them through Escape before printing.
type Hint struct {
	Operation refusal.Operation `json:"operation"`
	Target    string            `json:"target"`
	// Others counts the further refusals that the same Change answers.
	Others int `json:"others,omitempty"`
	// Change would allow it. Where Cordon suggests none, Reason says why.
	Change *Change `json:"change,omitempty"`
	Reason string  `json:"reason,omitempty"`
	// Probe marks an attempt that programs make anyway, and do without.
	Probe bool `json:"probe,omitempty"`
	// Inferred marks one that was not seen, but follows from the command line.
	Inferred bool `json:"inferred,omitempty"`
}

// Hints explains why argv, which ended with err, may have failed. Call it after
// Close. It leaves out probes, and never suggests opening a private place, a secret
// or a broad directory. After a success there is a hint only where git lost a setting.
func (s *Sandbox) Hints(argv []string, err error) []Hint {
	if s.launch == nil {
		return nil
	}
	if len(argv) == 0 {
		argv = s.command
	}
	seen := s.Refusals()
	attempts := slices.Concat(seen, s.infer(argv, err != nil), s.offPath(err))
	if err == nil {
		attempts = slices.DeleteFunc(attempts, func(r refusal.Refusal) bool { return !s.launch.isGitConfig(r.Target) })
	}
	hints := slices.DeleteFunc(s.advise(attempts, err != nil), func(h Hint) bool { return h.Probe })
	for i, hint := range hints {
		hints[i].Inferred = !slices.ContainsFunc(seen, func(r refusal.Refusal) bool { return r.Target == hint.Target })
	}
	return hints
}

// adviser turns what a sandbox tried into hints. The sandbox chose those attempts,
// so each suggestion must be harmless to follow even if it was fished for.
type adviser struct {
	*launch
	host   *Host
	failed bool
	// home and searchPath are the caller's, free of links.
	home       string
	searchPath []string
	// budget is how many more directory entries may be looked at.
	budget  int
	doubts  map[Change]string
	changes map[Change]*Hint
	others  []Hint
}

// advise gives the hints with a change first, each of them checked against the policy.
func (s *Sandbox) advise(attempts []refusal.Refusal, failed bool) []Hint {
	if len(attempts) == 0 {
		return nil
	}
	a := &adviser{
		launch: s.launch, host: s.host, failed: failed, home: resolve.Real(s.host.places.home),
		budget: 10 * maxSurveyed, doubts: map[Change]string{}, changes: map[Change]*Hint{},
	}
	for _, dir := range filepath.SplitList(s.host.getenv("PATH")) {
		if filepath.IsAbs(dir) {
			a.searchPath = append(a.searchPath, resolve.Real(dir))
		}
	}
	told := map[string]bool{}
	for _, attempt := range attempts {
		hint, relevant := a.consider(attempt)
		if key := string(hint.Operation) + hint.Target; !relevant || told[key] {
			continue
		} else if told[key] = true; hint.Change != nil {
			a.keep(hint)
		} else {
			a.others = append(a.others, hint)
		}
	}
	a.merge()
	return append(a.verified(), a.others...)
}

func (a *adviser) consider(r refusal.Refusal) (hint Hint, relevant bool) {
	hint = Hint{Operation: r.Operation, Target: r.Target, Reason: r.Note, Probe: a.isProbe(r)}
	switch {
	case hint.Probe:
		hint.Reason = "programs try this anyway, and do without"
	case r.Operation == refusal.Connect:
		return hint, a.considerServer(&hint)
	case r.Note != "":
	case r.Operation == refusal.Listen:
		hint.Reason = "a sandbox listens only on its loopback; to offer a port to the host, use publish in a policy"
	case r.Operation == refusal.Socket:
		hint.Reason = "a socket of the host hands over all that its server can do"
	case filepath.IsAbs(r.Target):
		return hint, a.considerPath(&hint)
	}
	return hint, true
}

func (a *adviser) considerServer(hint *Hint) (relevant bool) {
	verdict, err := a.network.why(hint.Target)
	host, _, _ := net.SplitHostPort(hint.Target)
	switch {
	case err != nil:
		return false
	case isMetadataService(host) || strings.Contains(hint.Reason, "link-local"):
		hint.Reason = "such an address serves a cloud machine's credentials"
	case verdict.Allowed && hint.Reason == "":
		hint.Reason = "the policy allows it, but the program must use the proxy in $HTTPS_PROXY or a forward"
	default: // a wildcard that matched gives no entry of its own
		hint.Reason, hint.Change = "", &Change{Allows: "connect", Flag: "--allow-host", Value: cmp.Or(verdict.Allow, hint.Target)}
	}
	return true
}

func (a *adviser) considerPath(hint *Hint) (relevant bool) {
	access, to := policy.Read, follow(hint.Target)
	if hint.Operation == refusal.Write {
		access = policy.Write
	}
	if to.err != nil || to.absent() && access == policy.Read {
		return false
	}
	r, place := a.rulePolicy(to.path), to.existing
	if r.access >= access {
		// A granted file is removed or replaced through its directory.
		if place = filepath.Dir(to.path); access == policy.Read || a.rulePolicy(place).access == policy.Write {
			return false
		}
		r = a.rulePolicy(place)
	}
	change := grantChange(place, access)
	if hint.Reason = cmp.Or(a.intended(r, to.path), secretDoubt(to.path), a.doubt(change)); hint.Reason != "" {
		if to.absent() && strings.HasPrefix(hint.Reason, tooBroad) {
			hint.Reason += "; create this first, and grant just it"
		}
		return true
	}
	if read, write := to.permissions(); access == policy.Read && !read || access == policy.Write && !write {
		hint.Reason = "the file system does not let this account either"
		return true
	}
	if r.entry != nil && r.entry.Path == place { // of two grants of one path, the narrower wins
		if change.Remove = writtenRule(*r.entry); !slices.Contains(a.spec.Policy.Grants, change.Remove.Value) {
			hint.Reason = "the grant at " + r.entry.Origin.String() + " is read-only"
			return true
		}
	}
	hint.Change = &change
	return true
}

// keep adds a hint with a change, or counts it for the one that has the same.
func (a *adviser) keep(hint Hint) {
	key := Change{Allows: hint.Change.Allows, Flag: hint.Change.Flag, Value: hint.Change.Value}
	if kept := a.changes[key]; kept != nil {
		kept.Others += 1 + hint.Others
	} else {
		a.changes[key] = &hint
	}
}

func (a *adviser) sortedChanges() []Change {
	return slices.SortedFunc(maps.Keys(a.changes), func(x, y Change) int {
		return cmp.Or(policy.ComparePaths(x.Value, y.Value), strings.Compare(y.Flag, x.Flag))
	})
}

// merge replaces the grants in a directory by one of that, from the bottom up, and
// drops those that another covers.
func (a *adviser) merge() {
	absorb := func(change, into Change) {
		hint := *a.changes[change]
		delete(a.changes, change)
		hint.Change = &into
		a.keep(hint)
	}
	for merged := true; merged; {
		merged = false
		siblings := map[Change][]Change{}
		for _, change := range a.sortedChanges() {
			if cover, covered := a.cover(change); covered {
				absorb(change, cover)
			} else if change.Allows != "connect" {
				dir := Change{Allows: change.Allows, Flag: change.Flag, Value: filepath.Dir(change.Value)}
				siblings[dir] = append(siblings[dir], change)
			}
		}
		for dir, changes := range siblings {
			if len(changes) < mergeAt || a.doubt(dir) != "" || a.resolved.Source(dir.Value).Path != "" {
				continue
			}
			for _, change := range changes {
				absorb(change, dir)
			}
			merged = true
		}
	}
}

// cover finds another grant that makes this one needless.
func (a *adviser) cover(change Change) (Change, bool) {
	for path := change.Value; filepath.IsAbs(path) && path != "/" && a.changes[change].Change.Remove == nil; path = filepath.Dir(path) {
		for _, access := range []policy.Access{policy.Write, policy.Read} {
			if other := grantChange(path, access); other != change && a.changes[other] != nil && (access == policy.Write || change.Allows == "read") {
				return other, true
			}
		}
	}
	return Change{}, false
}

// verified keeps the changes with which the policy still resolves.
func (a *adviser) verified() []Hint {
	var hints []Hint
	for _, change := range a.sortedChanges() {
		if hint := *a.changes[change]; len(hints) < maxChanges {
			hints = append(hints, hint)
		} else {
			hint.Change, hint.Reason = nil, "there are too many to suggest; grant their directory"
			a.others = append(a.others, hint)
		}
	}
	return a.resolving(hints)
}

func (a *adviser) resolving(hints []Hint) []Hint {
	if len(hints) == 0 {
		return nil
	}
	spec := a.spec
	spec.Policy = withChanges(spec.Policy, hints)
	_, err := a.host.resolve(spec)
	switch half := len(hints) / 2; {
	case err == nil:
		return hints
	case half > 0:
		return slices.Concat(a.resolving(hints[:half]), a.resolving(hints[half:]))
	}
	hint := hints[0]
	hint.Change = nil
	hint.Reason, _, _ = strings.Cut("it cannot be granted: "+err.Error(), "\n")
	a.others = append(a.others, hint)
	return nil
}

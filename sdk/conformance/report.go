package conformance

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/cordon/cordon/sdk/policy"
)

// Behaviour stands in for a feature in the cases that every backend must pass.
const Behaviour policy.Feature = "behaviour"

// Outcome is what came of a case.
type Outcome string

// The outcomes. Leaked and Failed count against a backend.
const (
	Passed Outcome = "passed"
	// Leaked means that something which had to be refused was not.
	Leaked Outcome = "leaked"
	// Failed means that something which had to work did not.
	Failed Outcome = "failed"
	// NotClaimed means that the case, or its policy, needs a feature that the
	// backend does not claim. Such a policy was seen to be refused.
	NotClaimed Outcome = "not-claimed"
	// Moot means that this host does not allow the action even unconfined.
	Moot Outcome = "moot"
)

// Bad reports whether the outcome counts against a backend.
func (o Outcome) Bad() bool { return o == Leaked || o == Failed }

// Result is the outcome of one case.
type Result struct {
	Feature policy.Feature `json:"feature"`
	Name    string         `json:"name"`
	// Refusal is set if the case was run and expects something to be refused.
	Refusal bool    `json:"refusal"`
	Outcome Outcome `json:"outcome"`
	// Detail is why the case did not pass, or a caveat if it did.
	Detail string `json:"detail,omitempty"`
}

// ID names the case in full.
func (r Result) ID() string { return string(r.Feature) + "/" + r.Name }

// Report is the outcome of a run.
type Report struct {
	Backend string          `json:"backend"`
	Summary string          `json:"summary"`
	Claims  policy.Features `json:"claims"`
	Results []Result        `json:"results"`
}

// Err is nil if the backend holds what it claims.
func (r Report) Err() error {
	if bad := r.count(func(c Result) bool { return c.Outcome.Bad() }); bad > 0 {
		return fmt.Errorf("backend %s fails %d of %d cases\n  do not rely on it on this host", r.Backend, bad, len(r.Results))
	}
	if missing := unclaimed(policy.Policy{}.Needs(), r.Claims); missing != "" {
		return fmt.Errorf("backend %s does not claim %s, which every case needs\n  stack it on one that does", r.Backend, missing)
	}
	return nil
}

func (r Report) count(match func(Result) bool) (n int) {
	for _, result := range r.Results {
		if match(result) {
			n++
		}
	}
	return n
}

// String is a table of features against results, followed by failures and caveats.
func (r Report) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %s\n\n", r.Backend, printable(r.Summary))
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "FEATURE\tRESULT\tCASES\tPROMISE")
	for _, feature := range policy.AllFeatures() {
		fmt.Fprintf(table, "%s\t%s\t%s\n", feature, r.verdict(feature), feature.Meaning())
	}
	fmt.Fprintf(table, "%s\t%s\t%s\n", Behaviour, r.verdict(Behaviour), "a command gets what was asked for, and behaves as it would unconfined")
	_ = table.Flush() // into memory
	told := map[string]bool{"": true}
	for _, result := range r.Results {
		if told[result.Detail] || result.Outcome == NotClaimed || result.Outcome == Moot {
			continue
		}
		if told[result.Detail] = true; result.Outcome == Passed {
			fmt.Fprintf(&text, "\nNote on %s: %s\n", result.Feature, printable(result.Detail))
			continue
		}
		fmt.Fprintf(&text, "\n%s: %s", strings.ToUpper(string(result.Outcome)), result.ID())
		if alike := r.count(func(c Result) bool { return c.Detail == result.Detail }); alike > 1 {
			fmt.Fprintf(&text, " (and %d more)", alike-1)
		}
		fmt.Fprintf(&text, "\n  %s\n", printable(result.Detail))
	}
	return text.String()
}

// verdict gives the columns RESULT and CASES.
func (r Report) verdict(feature policy.Feature) string {
	passed := r.count(func(c Result) bool { return c.Feature == feature && c.Outcome == Passed })
	bad := r.count(func(c Result) bool { return c.Feature == feature && c.Outcome.Bad() })
	switch {
	case bad > 0:
		return fmt.Sprintf("FAILS\t%d/%d", passed, passed+bad)
	case passed > 0:
		return fmt.Sprintf("holds\t%d/%d", passed, passed)
	case feature == Behaviour || r.Claims.Has(feature):
		return "not checked\t-"
	default:
		return "not claimed\t-"
	}
}

// printable keeps what a plugin said from driving the reader's terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

// unclaimed gives one of needs that claims lacks, or "".
func unclaimed(needs, claims policy.Features) policy.Feature {
	if i := slices.IndexFunc(needs, func(f policy.Feature) bool { return f != Behaviour && !claims.Has(f) }); i >= 0 {
		return needs[i]
	}
	return ""
}

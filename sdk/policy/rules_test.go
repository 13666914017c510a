package policy_test

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/sdk/policy"
)

// The names sort around the separator, and one is a prefix of the others.
func drawPath(t *rapid.T) string {
	return "/" + strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a-b", "a.b", "ab"}), 0, 4).Draw(t, "names"), "/")
}

func drawRules(t *rapid.T) []policy.Rule {
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) policy.Rule {
		return policy.Rule{Path: drawPath(t), Access: policy.Access(rapid.IntRange(0, 2).Draw(t, "access"))}
	}), 0, 12).Draw(t, "rules")
}

func TestTheDeepestRuleWinsInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		written, path := drawRules(t), drawPath(t)
		want, depth := policy.Closed, -1
		for _, rule := range written {
			covers := rule.Path == "/" || strings.HasPrefix(path+"/", rule.Path+"/")
			if covers && (len(rule.Path) > depth || len(rule.Path) == depth && rule.Access < want) {
				want, depth = rule.Access, len(rule.Path)
			}
		}
		if got := policy.NewRules(rapid.Permutation(written).Draw(t, "order")...).Access(path); got != want {
			t.Fatalf("%s is %v, want %v", path, got, want)
		}
	})
}

func TestBeneathAndPinnedFindEveryRuleInside(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rules, dir := policy.NewRules(drawRules(t)...), drawPath(t)
		inside := slices.DeleteFunc(slices.Clone(rules), func(r policy.Rule) bool {
			return r.Path == dir || dir != "/" && !strings.HasPrefix(r.Path, dir+"/")
		})
		if got := rules.Beneath(dir); !slices.Equal(got, inside) {
			t.Fatalf("beneath %s: %v, want %v", dir, got, inside)
		}
		named := slices.ContainsFunc(rules, func(r policy.Rule) bool { return r.Path == dir })
		if got := rules.Pinned(dir); got != (named || len(inside) > 0) {
			t.Fatalf("Pinned(%s) = %v in %v", dir, got, rules)
		}
	})
}

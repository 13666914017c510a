package conformance

import (
	"encoding/json"
	"flag"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/sdk/policy"
	"github.com/cordon/cordon/tests/harness"
)

// Every directory of a random tree holds these two files. No rule names the second.
const (
	file     = "file"
	sentinel = "sentinel"
)

// survey prints, for each path, whether it can be read and written. A directory is
// read by listing it, and written by creating an entry.
const survey = `exec 2>/dev/null
for p do
	r=false w=false
	case $p in
	*/file) read -r text <"$p" && [ "$text" = content ] && r=true; echo written >>"$p" && w=true;;
	*) for entry in "$p"/*; do [ "$entry" = "$p/sentinel" ] && r=true; done; echo written >"$p/new" && w=true;;
	esac
	echo "$r $w"
done`

type rule struct{ key, path, suffix string }

// TestTheKernelAgreesWithThePolicy is seeded. For a wider search:
//
//	go test ./tests/conformance -run Agrees -rapid.seed=7 -rapid.checks=1000
func TestTheKernelAgreesWithThePolicy(t *testing.T) {
	defaults := map[string]string{"rapid.seed": "1", "rapid.checks": "30", "rapid.nofailfile": "true"}
	flag.Visit(func(set *flag.Flag) { delete(defaults, set.Name) })
	for name, value := range defaults {
		if err := flag.Set(name, value); err != nil {
			t.Fatal(err)
		}
	}
	harness.EachBackend(t, func(t *testing.T, backend string) {
		world := harness.NewWorld(t, harness.Ordinary())
		var described []struct{ Features policy.Features }
		world.Run("backend", "ls", "--json", backend).Decode(&described)
		trees, compared := 0, 0
		rapid.Check(t, func(t *rapid.T) {
			trees++
			paths := drawTree(t, world, world.Path(fmt.Sprint("tree-", trees)))
			if compare(t, world, backend, described[0].Features, paths) {
				compared++
			}
		})
		if t.Logf("%d of %d policies ran", compared, trees); compared < trees/2 {
			t.Error("too few policies ran for the test to mean much")
		}
	})
}

// compare reports whether the backend could run the policy that it draws.
func compare(t *rapid.T, world *harness.World, backend string, claims policy.Features, paths []string) bool {
	rules := drawRules(t, paths)
	planned := plan(t, world, rules)
	if shuffled := plan(t, world, rapid.Permutation(rules).Draw(t, "order")); !slices.Equal(planned, shuffled) {
		t.Fatalf("the order of rules matters:\n%v\n%v", planned, shuffled)
	}

	result := world.Run(append([]string{"run", "--backend", backend, "-p", "random", "--", "/bin/sh", "-c", survey, "survey"}, paths...)...)
	narrowsAFile := func(r policy.Rule) bool { return path.Base(r.Path) == file && planned.Narrows(r) }
	if !claims.Has(policy.ChangingPaths) && slices.ContainsFunc(planned, narrowsAFile) {
		if result.Status != 125 || result.Stdout != "" {
			t.Fatalf("a rule that the backend cannot hold was not refused: %+v", result)
		}
		return false
	}
	answers := strings.Split(strings.TrimSpace(result.Stdout), "\n")
	if result.Status != 0 || len(answers) != len(paths) {
		t.Fatalf("status %d: %s%s", result.Status, result.Stdout, result.Stderr)
	}
	for i, p := range paths {
		access := planned.Access(p)
		want := fmt.Sprint(access >= policy.Read, access == policy.Write)
		written := strings.Contains(world.Read(p)+world.Read(p+"/new"), "written")
		if answers[i] != want || written != (access == policy.Write) {
			t.Fatalf("%s is %s, but (read, write) gave %s, and the host saw a write: %t", p, access, answers[i], written)
		}
	}
	// Explaining a refusal tries out remedies, which is too slow for every path.
	asked := rapid.IntRange(0, len(paths)-1).Draw(t, "asked")
	explained := world.Run("why", "--json", "--backend", backend, "-p", "random", paths[asked])
	var why struct{ Read, Write bool }
	if err := json.Unmarshal([]byte(explained.Stdout), &why); err != nil || fmt.Sprint(why.Read, why.Write) != answers[asked] {
		t.Fatalf("(read, write) of %s gave %s, but why says: %s%s", paths[asked], answers[asked], explained.Stdout, explained.Stderr)
	}
	return true
}

// drawTree makes a tree, and lists its directories and files. Some names are
// prefixes of others, and sort on either side of the separator.
func drawTree(t *rapid.T, world *harness.World, root string) (paths []string) {
	name := rapid.SampledFrom([]string{"a", "a b", "a.b", "ab", "é"})
	for _, names := range rapid.SliceOfN(rapid.SliceOfN(name, 1, 4), 2, 5).Draw(t, "tree") {
		for depth := range len(names) + 1 {
			if dir := path.Join(root, path.Join(names[:depth]...)); !slices.Contains(paths, dir) {
				world.Write(path.Join(dir, sentinel), "")
				paths = append(paths, dir, world.Write(path.Join(dir, file), "content\n"))
			}
		}
	}
	return paths
}

// drawRules gives rules that core accepts: inside a private directory, only own opens.
func drawRules(t *rapid.T, paths []string) []rule {
	dirs := slices.DeleteFunc(slices.Clone(paths), func(p string) bool { return path.Base(p) == file })
	kinds := []rule{{"grants", "", ":rw"}, {"deny", "", ""}, {"grants", "", ":ro"}, {"read_only", "", ""}, {"private", "", ""}}
	rules := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) rule {
		r := rapid.SampledFrom(kinds).Draw(t, "kind")
		if r.path = rapid.SampledFrom(dirs).Draw(t, "directory"); r.key != "private" && rapid.IntRange(0, 4).Draw(t, "file") == 4 {
			r.path = path.Join(r.path, file)
		}
		return r
	}), 3, 9).Draw(t, "rules")
	if top := rapid.SampledFrom([]string{":rw", ":ro", ""}).Draw(t, "top"); top != "" {
		rules = append(rules, rule{"grants", dirs[0], top})
	}

	var valid []rule
	for _, r := range rules {
		if r.key == "grants" && slices.Contains(rules, rule{"private", r.path, ""}) {
			continue
		}
		if r.key == "grants" && slices.ContainsFunc(rules, func(wall rule) bool { return wall.key == "private" && policy.Contains(wall.path, r.path) }) {
			r.key = "own"
		}
		valid = append(valid, r)
	}
	return valid
}

// plan configures the rules, each in a policy of its own so that their whole order
// counts, and gives what core resolves for the tree.
func plan(t *rapid.T, world *harness.World, rules []rule) policy.Rules {
	var config strings.Builder
	var layers []string
	for i, r := range rules {
		fmt.Fprintf(&config, "[policy.rule-%d]\n%s = [%q]\n", i, r.key, r.path+r.suffix)
		layers = append(layers, fmt.Sprintf(`"rule-%d"`, i))
	}
	world.Configure(config.String() + "[policy.random]\nextends = [" + strings.Join(layers, ", ") + "]\n")

	result := world.Run("plan", "--json", "--backend", "none", "-p", "random")
	var planned struct {
		Paths []struct{ Path, Access string }
	}
	if err := json.Unmarshal([]byte(result.Stdout), &planned); err != nil {
		t.Fatalf("plan: status %d: %s", result.Status, result.Stderr)
	}
	var resolved []policy.Rule
	for _, p := range planned.Paths {
		if strings.HasPrefix(p.Path, world.Path("tree-")) {
			resolved = append(resolved, policy.Rule{Path: p.Path, Access: policy.Access(slices.Index([]string{"closed", "ro", "rw"}, p.Access))})
		}
	}
	return policy.NewRules(resolved...)
}

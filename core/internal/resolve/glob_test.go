package resolve

import (
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/sdk/policy"
)

func TestGlobs(t *testing.T) {
	s := newSite(t, "work/.env", "work/a/b/.env", "work/a/x.pem", "work/a/b/y.pem", "work/app/[id]/page", "work/app/i/page", "work/app/[...all/",
		"other/.env", "work/secrets/open/.env", "work/secrets/key", "work/loop->.", "home/link->@/other", "work/null/.env->/dev/null")
	s.expect(config.Policy{Deny: []string{"**/.env", "**/secrets/"}, Grants: []string{"../other:ro", "secrets/open:ro"}},
		"work/.env", "work/a/b/.env", "other/.env", "work/secrets/key", "work/secrets/open/.env", "work/secrets/open/x:ro", "work/a/.env:rw", "/dev/null:rw")
	s.expect(deny("*/*.{pem,key}"), "work/a/x.pem", "work/a/b/y.pem:rw")
	s.expect(deny("a/**"), "work/a/later")
	s.expect(deny("app/[id]/later", "app/[...all"), "work/app/[id]/later", "work/app/[id]/page:rw", "work/app/[...all")
	s.expect(deny("**/[id]/page"), "work/app/[id]/page", "work/app/i/page")
	s.expect(config.Policy{Deny: []string{"~/*/.env"}, Grants: []string{"../other:ro"}}, "other/.env", "other/x:ro")
	s.expect(deny("**/*/*/*/*.pem"), "work/a/x.pem") // by way of the loop
	s.expect(config.Policy{ReadOnly: []string{"**/*.pem"}, Private: []string{"sec*"}}, "work/a/b/y.pem:ro", "work/secrets/key")
}

func TestTheWorkingDirectoryIsNoPattern(t *testing.T) {
	s := newSite(t, "w[o]rk*/a.pem")
	s.Dir = s.top + "/w[o]rk*"
	s.expect(deny("cwd/*.pem"), "w[o]rk*/a.pem", "w[o]rk*/x:rw")
}

func TestTheWalkAgreesWithMatchingEveryPath(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	randomPath := func(names ...string) string {
		parts := make([]string, 1+random.IntN(4))
		for i := range parts {
			parts[i] = names[random.IntN(len(names))]
		}
		return strings.Join(parts, "/")
	}
	s := newSite(t)
	for range 40 {
		s.make("work/" + randomPath("a", "b", "ab", ".c") + "/")
	}
	for range 200 {
		var globs []string
		for range 2 {
			globs = append(globs, "cwd/"+randomPath("a", "b", "*", "**", "a*", "?", "[ab]", "{a,.c}")+"/"+[]string{"a", "*b", ".?"}[random.IntN(3)])
		}
		rules := s.expect(deny(globs...)).Policy.Paths
		closed := map[string]bool{}
		s.must(fs.WalkDir(os.DirFS(s.Dir), ".", func(name string, _ fs.DirEntry, err error) error {
			closed[name] = name != "." && (closed[path.Dir(name)] || doublestar.MatchUnvalidated(globs[0], "cwd/"+name) || doublestar.MatchUnvalidated(globs[1], "cwd/"+name))
			if access := rules.Access(path.Join(s.Dir, name)); closed[name] != (access == policy.Closed) {
				t.Fatalf("%q: %s is %s", globs, name, access)
			}
			return err
		}))
	}
}

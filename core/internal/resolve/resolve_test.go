package resolve

import (
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/sdk/policy"
)

func TestTheDeepestRuleWins(t *testing.T) {
	newSite(t, "work/a/b/c/", "work/d/").expect(
		config.Policy{Grants: []string{"a/b:rw", "d:rw", "d:ro"}, Deny: []string{"a"}, ReadOnly: []string{"a/b/c", "~/x"}},
		"work/x:rw", "work/a/x", "work/a/b/x:rw", "work/a/b/c/x:ro", "work/d:ro", "home/x")
}

func TestPrivateBeatsEveryGrant(t *testing.T) {
	s := newSite(t, "work/apps/other/")
	s.refuses(config.Policy{Private: []string{"apps"}, Grants: []string{"apps/other:ro"}}, "inside the private directory")
	s.refuses(config.Policy{Private: []string{"ap*"}, Grants: []string{"apps/other:ro"}}, "inside the private directory")
	resolved := s.expect(config.Policy{Own: []string{"apps/{user}"}}, "work/apps/default:rw", "work/apps/other", "work/apps")
	if !slices.Equal(resolved.Make, []string{s.top + "/work/apps/default"}) {
		t.Errorf("it would make %q", resolved.Make)
	}
}

func TestSecretsOpenOnlyByName(t *testing.T) {
	s := newSite(t, "home/.ssh/config", "home/.aws->@/work/aws", "work/aws/", "home/.bash_history->/dev/null")
	s.expect(grant("home:rw"), "home/x:rw", "home/.ssh/config", "home/.netrc", "work/aws", "home/.bashrc:ro", "/dev/null:rw")
	s.expect(grant("home:rw", "~/.ssh/config:ro"), "home/.ssh/config:ro", "home/.ssh/key")
	s.Dir = s.Home
	s.refuses(nothing, "would open your whole home")
}

func TestAGrantFollowsNoLinkThatTheSandboxCanChange(t *testing.T) {
	newSite(t, "work/data->@/home/letters", "home/letters/").refuses(grant("data:ro"), "which the sandbox can change")
}

func TestASlipIsRefused(t *testing.T) {
	s := newSite(t, "work/a", "work/odd $name /", "work/{{cookie}}/", "work/home/key")
	for text, message := range map[string]string{
		"/srv/{usr}/x": "{usr} is not a known word", "/srv/{user": "not a known word", "a/{grant}/x": "not a known word",
		s.top + "/work/a ": "a space", "a/ b": "a space", " a": "cannot expand", "**/.env ": "a space",
		"a\u200b": "invisible", "/home/$USER/x": "not expanded", "$HOME/x": "cannot expand", "~other/x": "cannot expand",
		`"a"`: "quotation marks", `a\b`: "backslash", "!a": "does not negate", "a,b": "a list", "a:b": "a list",
		"x/[a": "not a valid pattern", "*/../a": "not a valid pattern", "{a/b,c}": "not a", "**": "matches everything",
		"home/key": `write "./home/key"`,
	} {
		s.refuses(deny(text), message)
		s.refuses(config.Policy{Private: []string{text}}, message)
	}
	s.refuses(config.Policy{Own: []string{"apps/{User}"}}, "not a known word")
	s.expect(deny("odd $name /later", "{{cookie}}", "later", "{user}"), "work/odd $name /later", "work/{{cookie}}", "work/later", "work/default")
}

func TestARelativeRuleInAConfigFile(t *testing.T) {
	s := newSite(t, "work/.env", "work/a/.env", "etc/checkout/", "etc/notes")
	resolve := func(text string) (*Resolved, error) {
		s.make("etc/config.toml=[policy.workspace]\n" + text)
		cfg, err := config.Load(s.top + "/etc/config.toml")
		s.must(err)
		s.Layers, err = cfg.Layers([]string{"workspace"}, nothing)
		s.must(err)
		return Resolve(s.Input)
	}
	for _, text := range []string{`deny = [".env"]`, `deny = ["*.env"]`, `read_only = ["a"]`, "grants = [\"@/:ro\"]\ndeny = [\".env\"]"} {
		if _, err := resolve(text); err == nil || !strings.Contains(err.Error(), `write "cwd/`) {
			t.Errorf("%s: got %v", text, err)
		}
	}
	for text, want := range map[string]string{
		`deny = ["**/.env"]`: "work/a/.env", `deny = ["cwd/.env"]`: "work/.env", `deny = ["{grant}/.env"]`: "work/.env", `deny = ["{grant}/*/.env"]`: "work/a/.env",
		"grants = [\"checkout:ro\"]\ndeny = [\"checkout/later\"]": "etc/checkout/later",
		"grants = [\"@/:ro\"]\ndeny = [\"notes\"]":                "etc/notes",
	} {
		resolved, err := resolve(text)
		s.must(err)
		s.check(resolved, want, "work/x:rw")
	}
}

// resolveWith stands in for a file system that this host lacks.
func (s *site) resolveWith(extra config.Policy, lstat func(string, *syscall.Stat_t) error) (*Resolved, error) {
	s.Layers, _ = config.Config{}.Layers([]string{"workspace"}, extra)
	r := resolver{Input: s.Input, tree: newTree(0)}
	r.tree.lstat = lstat
	return r.resolve()
}

func TestSpellingsOfOneFileMeet(t *testing.T) {
	s := newSite(t, "work/apps/other/", "work/caf\u00e9/other/")
	likeAMac := func(path string, stat *syscall.Stat_t) error {
		if strings.HasPrefix(dataVolume, path) {
			path = "/"
		}
		return syscall.Lstat(strings.NewReplacer(dataVolume, "", "APPS", "apps", "e\u0301", "\u00e9").Replace(path), stat)
	}
	for private, granted := range map[string]string{"apps": "APPS", "caf\u00e9": "cafe\u0301", dataVolume + s.Dir + "/apps": "apps"} {
		_, err := s.resolveWith(config.Policy{Private: []string{private}, Grants: []string{granted + "/other:ro"}}, likeAMac)
		if err == nil || !strings.Contains(err.Error(), "inside the private directory") {
			t.Errorf("%s and %s: got %v", private, granted, err)
		}
	}
	// Hard links are two names, each of which needs its rule.
	s.make("work/\u00e4")
	s.must(os.Link(s.Dir+"/\u00e4", s.Dir+"/\u00f8"))
	s.expect(deny("\u00e4", "\u00f8"), "work/\u00e4", "work/\u00f8")
}

func TestARuleBehindAnUnsearchableDirectoryCoversIt(t *testing.T) {
	s := newSite(t, "work/a/b/key")
	resolved, err := s.resolveWith(deny("a/b/key"), func(path string, stat *syscall.Stat_t) error {
		if strings.HasPrefix(path, s.Dir+"/a/") {
			return syscall.EACCES
		}
		return syscall.Lstat(path, stat)
	})
	s.must(err)
	s.check(resolved, "work/a", "work/x:rw")
}

func TestOrderDoesNotMatter(t *testing.T) {
	s := newSite(t, append(repository("work/.git"), "work/a/b/c/key", "work/a/key", "work/d/key", "work/l->a/b", "home/.ssh/key", "home/e/key", "home/m->e")...)
	s.Dir += "/a"
	paths := []string{"..", ".", "b", "b/c", "b/c/key", "../d", "../l", "../l/c", "../.git", "~", "~/.ssh", "~/e", "~/m", "~/m/key"}
	narrowing := append([]string{"**/key", "../*/b", "~/*/key", "later", "{grant}/key"}, paths...)
	resolvedSome := 0
	for seed := range uint64(400) {
		random := rand.New(rand.NewPCG(seed, 7))
		pick := func(from []string, most int, endings ...string) (list []string) {
			for range random.IntN(most + 1) {
				list = append(list, from[random.IntN(len(from))]+endings[random.IntN(len(endings))])
			}
			return list
		}
		p := config.Policy{
			Grants: pick(paths, 4, ":ro", ":rw"), Own: pick(paths, 2, ":ro", ""),
			Deny: pick(narrowing, 3, ""), ReadOnly: pick(narrowing, 2, ""), Private: pick(narrowing, 1, ""),
		}
		first, firstErr := s.try(p)
		for range 3 {
			for _, list := range [][]string{p.Grants, p.Own, p.Deny, p.ReadOnly, p.Private} {
				random.Shuffle(len(list), reflect.Swapper(list))
			}
			again, err := s.try(p)
			if (err == nil) != (firstErr == nil) || err == nil && !reflect.DeepEqual(first.Policy, again.Policy) {
				t.Fatalf("seed %d: %+v\ngave %v, %+v\nbefore %v, %+v", seed, p, err, again, firstErr, first)
			}
		}
		if firstErr == nil {
			resolvedSome++
		}
	}
	if resolvedSome < 100 {
		t.Errorf("only %d policies resolved at all", resolvedSome)
	}
}

func TestTheLimitOnRules(t *testing.T) {
	s := newSite(t)
	s.refuses(manyRules(MaxRules+1), "more than the limit")
	s.expect(manyRules(MaxRules-500), "work/file-0", "work/x:rw")
}

func manyRules(count int) (p config.Policy) {
	for i := range count {
		p.Deny = append(p.Deny, fmt.Sprint("file-", i))
	}
	return p
}

func (s *site) benchmark(b *testing.B, extra config.Policy) {
	if s.expect(extra).Policy.Paths.Access(s.Dir) != policy.Write {
		b.Fatal("the working directory is not granted")
	}
	b.ReportAllocs()
	for b.Loop() {
		_, _ = Resolve(s.Input)
	}
}

func BenchmarkDefault(b *testing.B) {
	s := newSite(b, append(repository("work/.git"), "home/.gitconfig=[user]\nname = A\n", "home/.cargo/bin/cargo", "home/.rustup/toolchains/")...)
	s.Environ = append(s.Environ, "PATH="+s.Home+"/.cargo/bin:"+defaultPath)
	s.benchmark(b, nothing)
}

func BenchmarkRules(b *testing.B) {
	for _, count := range []int{100, 1000, 10000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) { newSite(b).benchmark(b, manyRules(count)) })
	}
}

func BenchmarkGlobsOn100000Files(b *testing.B) {
	s := newSite(b)
	for i := range 100_000 {
		s.make(fmt.Sprintf("work/%d/%d/file-%d.js", i/1000, i/20%50, i%20))
	}
	s.benchmark(b, deny("**/.env", "**/*.pem", "**/secrets/*.json"))
}

func TestARuleThatStartsAtTheWrongDirectory(t *testing.T) {
	s := newSite(t, "work/.env", "home/finance/", "etc/config.toml=[policy.workspace]\nprivate = [\"later\", \"finance\"]")
	s.DirChosen, s.Environ = true, append(s.Environ, "PWD="+s.top)
	s.refuses(deny("work/.env"), "write \""+s.Dir+"/.env\"")
	s.expect(deny(".env", "home", "etc"), "work/.env", "work/etc")

	cfg, err := config.Load(s.top + "/etc/config.toml")
	s.must(err)
	s.Layers, _ = cfg.Layers([]string{"workspace"}, nothing)
	if _, err := Resolve(s.Input); err == nil || !strings.Contains(err.Error(), s.Home+"/finance") {
		t.Errorf("got %v", err)
	}
}

func TestNothingIsMadeWhereAnotherAccountCameFirst(t *testing.T) {
	s := newSite(t, "shared/theirs/", "shared/ours/")
	s.must(os.Chmod(s.top+"/shared", 0o777|os.ModeSticky))
	for dir, refused := range map[string]bool{"theirs": true, "ours": false} {
		_, err := s.resolveWith(config.Policy{Exchange: s.top + "/shared/" + dir + "/answers/{user}"}, func(path string, stat *syscall.Stat_t) error {
			err := syscall.Lstat(path, stat)
			if strings.HasSuffix(path, "/theirs") {
				stat.Uid = uint32(os.Geteuid() + 1)
			}
			return err
		})
		if (err != nil) != refused {
			t.Errorf("%s: got %v", dir, err)
		}
	}
}

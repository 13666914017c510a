package bwrap

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/plugin-bwrap/internal/pid1"
	"github.com/cordon/cordon/sdk"
	"github.com/cordon/cordon/sdk/policy"
)

func TestClosedPlacesAndTheWayThroughThem(t *testing.T) {
	tree := newTree(t, "home/notes", "home/.netrc", "home/.shell/token", "home/.shell/apps/me/data", "home/.shell/apps/other/data", "docs/a")
	launch := tree.prepare(tree.request("home:rw", "home/.netrc:closed", "home/.shell:closed", "home/.shell/apps/me:rw", "docs:ro"))
	tree.refuses(launch, "cat home/.netrc", "echo x >home/.netrc", "rm home/.netrc", "ln home/.netrc home/copy",
		"ls home/.shell", "ls home/.shell/apps", "cat home/.shell/token", "cat home/.shell/apps/other/data",
		"touch home/.shell/new", "mkdir home/.shell/apps/new", "chmod 755 home/.shell", "mv home/.shell home/moved",
		"touch docs/new", "chmod 600 docs/a",
		"touch new", "ls .", "touch /new", "ls /", "touch /dev/new")
	tree.allows(launch, "ls home", "cat home/notes docs/a home/.shell/apps/me/data", "touch home/new home/.shell/apps/me/new")
	_, err := os.Stat(tree.path("home/.shell/apps/me/new"))
	tree.must(err)
}

func TestParentsOfRulesStayAndOtherRenamesWork(t *testing.T) {
	tree := newTree(t, "w/a/b/secret/key", "w/a/b/file", "w/a/c/hooks/", "w/z/y/secret/", "w/other/")
	launch := tree.prepare(tree.request("w:rw", "w/a/b/secret:closed", "w/a/c/hooks:ro", "w/z/y/secret:closed"))
	tree.refuses(launch, "mv w/a w/moved", "mv w/a/b w/a/moved", "mv w/a/c w/moved", "mv w/z/y w/moved", "ls /dev/0")
	// Unlike mv, ln has no way around a boundary between mounts.
	tree.allows(launch, "ln w/a/b/file w/other/file", "mv w/other w/a/b/other")
}

func TestAProtectedLinkStaysAndStillLeadsOn(t *testing.T) {
	tree := newTree(t, "w/dotfiles/rc", "w/dir/other")
	tree.must(os.Symlink("../dotfiles/rc", tree.path("w/dir/rc")))
	launch := tree.prepare(tree.request("w:rw", "w/dir/rc:ro", "w/dotfiles/rc:ro"))
	tree.refuses(launch, "rm w/dir/rc", "mv w/dir/other w/dir/rc", "mv w/dir w/moved", "echo x >w/dir/rc")
	tree.allows(launch, "grep -q dotfiles w/dir/rc", "test -L w/dir/rc", "rm w/dir/other")
}

func TestOwnTemporaryDirectories(t *testing.T) {
	tree := newTree(t, "w/")
	launch := tree.prepare(tree.request("w:rw"))
	for _, dir := range []string{"/tmp", "/dev/shm"} {
		name := dir + strings.TrimPrefix(tree.root, "/tmp") + "-own"
		tree.allows(launch, "echo x >"+name)
		if os.Remove(name) == nil {
			t.Errorf("%s reached the host", name)
		}
		if !slices.Contains(launch.Provides, policy.Rule{Path: dir, Access: policy.Write, Kind: policy.Directory}) {
			t.Errorf("%s is not in %v", dir, launch.Provides)
		}
	}
}

func TestGrantsOfSystemDirectories(t *testing.T) {
	tree := newTree(t, "file", "a/secret/key")
	shm, err := os.MkdirTemp("/dev/shm", "cordon-test-")
	tree.must(err)
	t.Cleanup(func() { _ = os.RemoveAll(shm) })
	tree.must(os.Mkdir(shm+"/in", 0o755))
	const ownTerminals = `exec 3<>/dev/ptmx; test "$(ls /dev/pts | wc -l)" = 2`
	for _, c := range []struct{ rules, allowed, refused string }{
		{"/:ro", "cat file && ls / && " + ownTerminals, "touch new"},
		{"/:rw a/secret:closed", "touch new && " + ownTerminals, "ls a/secret || mv a b"},
		{"/:ro /tmp:closed", "ls /var", "ls /tmp || touch /tmp/new"},
		{"/tmp:rw", "touch new && cat file", "ls /var"},
		{"/tmp:ro", "cat file", "touch new"},
		{"/dev:rw", "head -c1 /dev/zero && " + ownTerminals, "test -e /dev/console"},
		{"/dev:ro", "head -c1 /dev/zero", "touch /dev/new"},
		{"/dev/shm:rw", "test -d " + shm, "head -c1 /dev/zero"},
		{shm + "/in:rw", "touch " + shm + "/in/new", "touch " + shm + "/new"},
		{"/proc/meminfo:closed /proc/sys:closed", "cat /proc/uptime", "cat /proc/meminfo || ls /proc/sys"},
		{"/proc:closed /proc/uptime:ro", "cat /proc/uptime", "cat /proc/meminfo"},
		{"/:rw", "cat /proc/sys/kernel/hostname", "test -w /proc/sys/kernel/core_pattern || test -w /proc/sysrq-trigger"},
	} {
		t.Run(c.rules, func(t *testing.T) {
			tree.TB = t
			launch := tree.prepare(tree.request(strings.Fields(c.rules)...))
			tree.allows(launch, c.allowed)
			tree.refuses(launch, c.refused)
		})
	}
}

func TestAPathSwappedAfterPrepareStartsNothing(t *testing.T) {
	for _, swapped := range []string{"shared/project", "shared", "shared/project/hooks"} {
		tree := newTree(t, "shared/project/hooks/", "secret/project/hooks/", "secret/hooks/", "out/")
		launch := tree.prepare(tree.request("shared/project:rw", "shared/project/hooks:ro", "out:rw"))
		tree.allows(launch, "touch out/ran && rm out/ran")
		tree.must(os.Rename(tree.path(swapped), tree.path("aside")))
		tree.must(os.Symlink(tree.path("secret"), tree.path(swapped)))
		before := tree.snapshot()
		if output, err := tree.shell(launch, "touch out/ran"); err == nil || tree.snapshot() != before {
			t.Errorf("with %s swapped: %v: %s", swapped, err, output)
		}
	}
}

func TestALinkSwappedInBeforePrepareIsRefused(t *testing.T) {
	tree := newTree(t, "shared/project/", "secret/project/")
	request := tree.request("shared/project:rw")
	tree.must(os.RemoveAll(tree.path("shared")))
	tree.must(os.Symlink("secret", tree.path("shared")))
	if _, err := New().Prepare(t.Context(), request); err == nil || !strings.Contains(err.Error(), "changed") {
		t.Errorf("got %v", err)
	}
}

func TestHostSocketsAreCoveredUnlessNamed(t *testing.T) {
	tree := newTree(t, "w/closed/", "w/a/pinned/")
	for _, name := range []string{"w/a b", "w/named", "w/closed/named"} {
		listener, err := net.Listen("unix", tree.path(name))
		tree.must(err)
		defer listener.Close()
	}
	request := tree.request("w:rw", "w/closed:closed", "w/a/pinned:ro")
	request.Policy.Sockets = []string{tree.path("w/named"), tree.path("w/closed/named"), tree.path("w/closed/absent")}
	launch := tree.prepare(request)
	tree.allows(launch, "test -S w/named", "test -S w/closed/named")
	tree.refuses(launch, "test -S 'w/a b'", "rm 'w/a b'", "echo >'w/a b'", "umount 'w/a b'", "mv w/a w/b")
	tree.allows(launch, unprivileged...)
	tree.must(os.Remove(tree.path("w/a b")))
	tree.refuses(launch, "test -e 'w/a b'") // the launch goes ahead, and leaves no mount point
}

func TestGaps(t *testing.T) {
	tree := newTree(t, "w/.git/config", "w/.git/hooks/", "w/private/", "w/vendor/")
	tree.must(os.Symlink("elsewhere", tree.path("w/link")))
	gaps := func(change func(*sdk.Request)) string {
		request := tree.request("w:rw", "w/.git/config:ro", "w/.git/hooks:ro", "w/.git/absent:ro", "w/private:closed", "w/vendor/:ro", "w/link:ro")
		change(&request)
		var names []string
		for _, gap := range tree.prepare(request).Gaps {
			if gap.Feature == policy.Metadata && os.Geteuid() == 0 {
				continue // for the devices
			}
			names = append(names, strings.TrimPrefix(gap.Path, tree.root)+string(gap.Feature)+map[bool]string{true: "?"}[gap.Changing])
		}
		return strings.Join(names, " ")
	}
	for want, change := range map[string]func(*sdk.Request){
		"host-sockets?": func(*sdk.Request) {},
		"own-servers?":  func(r *sdk.Request) { r.Policy.HostNetwork = true },
		"host-sockets":  func(r *sdk.Request) { r.Policy.HostNetwork, r.Policy.Sockets = true, []string{tree.path("socket")} },
		"/w/.git/absent /w/.git/config /w/.git/hooks /w/link /w/vendor host-sockets": func(r *sdk.Request) { r.Wraps = true },
	} {
		if got := gaps(change); got != want {
			t.Errorf("got gaps %q, want %q", got, want)
		}
	}
}

func TestACrowdOfRulesHoldsAsAFewDo(t *testing.T) {
	entries, rules := []string{"data/secret", "w/open"}, []string{"w:rw"}
	for i := range crowd {
		for _, rule := range []string{"data/ro%d/:ro", "data/rw%d/:rw", "data/file%d:ro", "w/closed%d/:closed", "w/hidden%d:closed", "w/deep/kept%d/:ro"} {
			rule = fmt.Sprintf(rule, i)
			path, _, _ := strings.Cut(rule, ":")
			if strings.HasSuffix(path, "/") {
				path += "entry"
			}
			entries, rules = append(entries, path), append(rules, rule)
		}
	}
	tree := newTree(t, entries...)
	listener, err := net.Listen("unix", tree.path("data/ro7/socket"))
	tree.must(err)
	defer listener.Close()
	launch := tree.prepare(tree.request(rules...))
	if binds := strings.Count(strings.Join(launch.Argv, " "), "bind "); firstProcessCanMount(launch.Argv[0]) && binds > crowd {
		t.Errorf("bubblewrap is left %d mounts", binds)
	}
	tree.allows(launch, "cat data/ro7/entry data/file7 w/open w/deep/kept7/entry", "test -f data/file7", "touch data/rw7/new w/new w/deep/new")
	tree.allows(launch, unprivileged...)
	tree.refuses(launch, "touch data/ro7/new", "echo x >data/file7", "chmod 600 data/file7", "test -e data/secret", "test -e data/ro7/../secret", "ls data",
		"test -S data/ro7/socket", "ls w/closed7", "cat w/closed7/entry", "touch w/closed7/new", "cat w/hidden7", "rm w/hidden7",
		"touch w/deep/kept7/new", "mv w/deep/kept7 w/moved", "mv w/deep w/moved",
		`test -e "`+pid1.Stage+`$T"`, "umount "+pid1.Stage)
	_, err = os.Stat(tree.path("data/rw7/new"))
	tree.must(err)

	for _, swap := range []func(with, name string) error{os.Symlink, os.Rename} {
		tree.must(os.RemoveAll(tree.path("data/ro8")))
		tree.must(swap(tree.path("w/closed8"), tree.path("data/ro8")))
		tree.must(os.MkdirAll(tree.path("w/closed8"), 0o755))
		if output, err := tree.shell(launch, "echo ran"); err == nil || !strings.Contains(output, "data/ro8") {
			t.Errorf("with a grant swapped: %v: %s", err, output)
		}
	}
}

func TestTooManyPathsAreRefused(t *testing.T) {
	var entries, rules []string
	for i := range 3000 {
		entries, rules = append(entries, fmt.Sprint(i, "/")), append(rules, fmt.Sprint(i, ":ro"))
	}
	tree := newTree(t, entries...)
	if _, err := New().Prepare(t.Context(), tree.request(rules...)); err == nil || !strings.Contains(err.Error(), "whole directories") {
		t.Errorf("got %v", err)
	}
	tree.allows(tree.prepare(tree.request(rules[:200]...)), "ls 199")
}

func BenchmarkPrepare(b *testing.B) {
	tree := newTree(b, "w/.git/config", "w/.git/hooks/", "w/private/")
	request := tree.request("w:rw", "w/.git/config:ro", "w/.git/hooks:ro", "w/private:closed")
	for b.Loop() {
		tree.prepare(request)
	}
}

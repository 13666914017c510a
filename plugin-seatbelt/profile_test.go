package seatbelt

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/sdk/policy"
)

var update = flag.Bool("update", false, "rewrite the golden profiles")

func dir(path string, access policy.Access) policy.Rule {
	return policy.Rule{Path: path, Access: access, Kind: policy.Directory}
}

func paths(rules ...policy.Rule) policy.Policy {
	return policy.Policy{Paths: policy.NewRules(rules...)}
}

func deployments() map[string]policy.Policy {
	system := []policy.Rule{dir("/usr", policy.Read), dir("/bin", policy.Read), {Path: "/dev/null", Access: policy.Write, Kind: policy.File}}
	return map[string]policy.Policy{
		"agent-pane": {
			Paths: policy.NewRules(append(slices.Clone(system),
				dir("/Users/svc/profiles/ann", policy.Write), dir("/Users/svc/.claude/skills/helper", policy.Read),
				dir("/Users/svc/checkout", policy.Read), policy.Rule{Path: "/Users/svc/checkout/.env", Kind: policy.File},
				dir("/private/tmp/answers/ann", policy.Write))...),
			Links: []policy.Link{{Path: "/tmp", Target: "private/tmp"}},
			Ports: []policy.Port{{Inside: 50123, Host: 50123}},
		},
		"app-host": {
			Paths: policy.NewRules(append(slices.Clone(system),
				dir("/Users/pat", policy.Write), dir("/Users/pat/.shell", policy.Closed), dir("/Users/pat/services", policy.Closed),
				dir("/Users/pat/.shell/apps/terminal", policy.Write), dir("/Users/pat/.shell/secrets/terminal", policy.Read),
				policy.Rule{Path: "/Users/pat/.config/gh"}, policy.Rule{Path: "/Users/pat/.zshrc", Access: policy.Read, Kind: policy.File})...),
			HostNetwork: true,
			Published:   []uint16{8080},
			Sockets:     []string{"/Users/pat/.shell/bus.sock"},
		},
	}
}

// The golden files show each parameter's value in its place, to be read by people.
func TestGoldenProfiles(t *testing.T) {
	for name, p := range deployments() {
		generated, err := generate(p)
		if err != nil {
			t.Fatal(err)
		}
		text := strings.NewReplacer(baseline, "; baseline.sb\n", reading, "READING", writing, "WRITING").Replace(generated.String())
		for number, path := range generated.paths {
			text = strings.ReplaceAll(text, fmt.Sprintf("(param %q)", parameter(number)), "<"+path+">")
		}
		text = "; READING: " + reading + "\n; WRITING: " + writing + "\n; <PATH> is a parameter.\n\n" + text
		golden := filepath.Join("testdata", name+".sb")
		if *update {
			if err := os.WriteFile(golden, []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if want, err := os.ReadFile(golden); err != nil || string(want) != text {
			t.Errorf("%s differs (%v); if that is meant, run with -update. Got:\n%s", golden, err, text)
		}
	}
}

func TestDecisions(t *testing.T) {
	all := deployments()
	all["everything"] = paths(dir("/", policy.Write), dir("/Users/pat/.ssh", policy.Closed))
	all["two cases"] = paths(dir("/users/pat", policy.Write), dir("/Users", policy.Read), dir("/Users/pat/.ssh", policy.Closed))
	for _, c := range []struct {
		policy, operation, allowed, refused string
	}{
		{"app-host", "file-read-data", "/Users/pat/.shell/apps/terminal/x", "/Users/pat/.shell/apps/editor/x"},
		{"app-host", "file-read-data", "/Users/pat", "/Users/pat/.shell/apps"},
		{"app-host", "file-read-metadata", "/Users/pat/.shell/apps", "/Users/pat/.shell/apps/editor"},
		{"app-host", "file-write-unlink", "/Users/pat/.shell/apps/terminal/x", "/Users/pat/.shell/apps/terminal"},
		{"app-host", "file-write-unlink", "/Users/pat/.config/vim", "/Users/pat/.config"},
		{"app-host", "file-link", "/Users/pat/notes", "/Users/pat/.zshrc"},
		{"app-host", "network-outbound", "/Users/pat/.shell/bus.sock", "/Users/pat/agent.sock"},
		{"app-host", "network-outbound", "udp 192.0.2.1:53", "/private/tmp/tmux-501/default"},
		{"agent-pane", "network-outbound", "tcp localhost:50123", "tcp localhost:5432"},
		{"agent-pane", "network-outbound", "tcp localhost:50123", "/private/var/run/mDNSResponder"},
		{"agent-pane", "file-read-data", "/Users/svc/checkout/main.go", "/Users/svc/checkout/.env"},
		{"agent-pane", "file-read-metadata", "/tmp", "/private/tmp/answers/bob"},
		{"agent-pane", "sysctl-read", "hw.ncpu", "kern.procargs2"},
		{"agent-pane", "mach-lookup", "com.apple.trustd.agent", "com.apple.SecurityServer"},
		{"everything", "file-read-data", dataVolume + "/Users/pat/notes", dataVolume + "/Users/pat/.ssh/key"},
		{"everything", "file-write-data", "/dev/ptmx", "/dev/ttys003"},
		{"two cases", "file-read-data", "/users/pat/notes", "/users/pat/.ssh/key"},
	} {
		m := load(t, all[c.policy])
		if !m.allows(c.operation, c.allowed) || m.allows(c.operation, c.refused) {
			t.Errorf("%s: want %s allowed on %s and refused on %s", c.policy, c.operation, c.allowed, c.refused)
		}
	}
	m := load(t, all["agent-pane"])
	if m.ownTerminal = true; !m.allows("file-ioctl", "/dev/ttys003") {
		t.Error("the sandbox cannot use its own terminal")
	}
}

func TestAwkwardPathsNeverBecomeText(t *testing.T) {
	text := func(name string) string {
		p := paths(dir("/w", policy.Write), dir("/w/"+name, policy.Closed))
		p.Sockets, p.Links = []string{"/s/" + name}, []policy.Link{{Path: "/l/" + name, Target: name}}
		if m := load(t, p); m.allows("file-read-data", "/w/"+name+"/x") || !m.allows("file-read-data", "/w/other") {
			t.Errorf("the rule for %q does not hold", name)
		}
		generated, _ := generate(p)
		return generated.String()
	}
	plain := text("plain")
	for _, name := range []string{`")) (allow default) ;`, `back\slash`, "new\nline", "a=b", "-D x", "[a-z]*+$", "café ☕", "\xff\xfe"} {
		if text(name) != plain {
			t.Errorf("%q changed the profile's text", name)
		}
	}
}

func TestRulesAgreeWithThePolicy(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		_ = seed.Value.Set("4") // the same cases each time, unless another seed is given
	}
	path := rapid.Custom(func(t *rapid.T) string {
		return "/" + strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a b", "ab"}), 0, 4).Draw(t, "steps"), "/")
	})
	rule := rapid.Custom(func(t *rapid.T) policy.Rule {
		return dir(path.Draw(t, "path"), policy.Access(rapid.IntRange(0, 2).Draw(t, "access")))
	})
	rapid.Check(t, func(t *rapid.T) {
		p := paths(rapid.SliceOfN(rule, 3, 14).Draw(t, "rules")...)
		m := load(t, p)
		for _, target := range rapid.SliceOfN(path, 30, 30).Draw(t, "targets") {
			if target == "/" {
				continue // the baseline opens it
			}
			access := p.Paths.Access(target)
			read, write := access >= policy.Read, access == policy.Write
			move := write && !p.Paths.Pinned(target)
			leadsOn := slices.ContainsFunc(p.Paths.Beneath(target), func(r policy.Rule) bool { return r.Access != policy.Closed })
			for operation, want := range map[string]bool{
				"file-read-data": read, "file-read-xattr": read, "file-clone": read, "process-exec": read, "file-map-executable": read,
				"file-read-metadata": read || leadsOn, "file-write-data": write, "file-write-mode": write, "file-write-times": write,
				"file-write-create": move, "file-write-unlink": move, "file-link": move,
			} {
				if m.allows(operation, target) != want {
					t.Fatalf("%s of %s: want allowed = %v", operation, target, want)
				}
			}
		}
	})
}

func TestPoliciesThatNoProfileHolds(t *testing.T) {
	var many []policy.Rule
	for i := range maxPaths {
		many = append(many, dir(fmt.Sprint("/many/", i), policy.Read))
	}
	for want, p := range map[string]policy.Policy{
		"whole directories":      paths(many...),
		"write it as /Users/pat": paths(dir(dataVolume+"/Users/pat", policy.Read)),
	} {
		if _, err := generate(p); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %q", err, want)
		}
	}
}

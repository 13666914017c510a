package egress

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/core/config"
)

func noAddresses() ([]netip.Addr, error) { return nil, nil }

func TestMatching(t *testing.T) {
	for _, c := range []struct{ entry, allowed, refused string }{
		{"example.com", "example.com:443 example.com:80 EXAMPLE.com.:443 ｅxample。com:443", "example.com:22 a.example.com:443 example.com.test:443 xexample.com:443"},
		{"Example.COM.:5432", "example.com:5432", "example.com:443 example.com:543"},
		{"*.example.com", "a.example.com:443 a.b.example.com:80 r3---sn_x.example.com:443", "example.com:443 badexample.com:443 a.example.com:8443"},
		{"bücher.example", "xn--bcher-kva.example:443 BÜCHER.example:443", "bucher.example:443"},
		{"example.com:*", "example.com:1 example.com:65535", "example.org:1"},
		{"10.0.0.7:5432", "10.0.0.7:5432 [::ffff:10.0.0.7]:5432", "10.0.0.70:5432 10.0.0.7:443"},
		{"fd00:0::7", "[fd00::7]:443", "[fd00::7]:7"},
		{"[fd00::7]", "[fd00::7]:80", "[fd00::8]:80"},
		{"[fd00::7]:22", "[FD00::7]:22", "[fd00::7]:443"},
		{"*", "example.com:443 9.9.9.9:80 [2620:fe::9]:443", "example.com:22 127.0.0.1:80 localhost:80 10.0.0.7:443 [::]:80"},
		{"*:*", "example.com:22", "[::1]:22"},
	} {
		rules := mustParse(t, hosts(c.entry)).Hosts
		for want, targets := range map[bool]string{true: c.allowed, false: c.refused} {
			for text := range strings.FieldsSeq(targets) {
				target, err := ParseTarget(text)
				check(t, err)
				if verdict := rules.check(target, noAddresses); verdict.Allowed != want {
					t.Errorf("%s under %q: %+v", text, c.entry, verdict)
				}
			}
		}
	}
}

func TestOddSpellingsAreNoTargets(t *testing.T) {
	for _, host := range []string{
		"", ".", "a..example.com", "example.com..", "127.1", "2130706433", "0x7f000001", "0177.0.0.1", "１２７.０.０.１", "127.0.0.1.",
		"fe80::1%eth0", "a\x00.example.com", "a b.example.com", "a/.example.com", "a@example.com", "a\r\n.example.com", "\xff.example.com",
		strings.Repeat("a", 64) + ".com", strings.Repeat("a.", 200) + "com",
	} {
		if target, err := newTarget(host, "443"); err == nil {
			t.Errorf("%q was read as %s", host, target)
		}
	}
}

func TestFaultsNameThePlaceAndTheRemedy(t *testing.T) {
	credential := func(change func(*config.Credential)) config.Policy {
		p := apiPolicy()
		change(&p.Credentials[0])
		return p
	}
	for want, p := range map[string]config.Policy{
		`write "example.com:8443"`:    hosts("https://example.com:8443/v1"),
		"a URL or a range":            hosts("10.0.0.0/8"),
		"not a port":                  hosts("example.com:70000"),
		"not a host's name":           hosts("api.*.com"),
		"no names beneath":            hosts("*.10.0.0.1"),
		"not HOST:PORT":               {Forward: []string{"db"}},
		`"10022:example.com:22"`:      {Forward: []string{"example.com:22"}},
		"since it leads to a:5432":    {Forward: []string{"a:5432", "b:5432"}},
		"it leads to localhost:5432":  {Hosts: []string{"localhost:5432"}, Forward: []string{"db:5432"}},
		"host's 127.0.0.1":            {Publish: []string{"0.0.0.0:3000"}},
		`"80:8080"`:                   {Publish: []string{"80"}},
		"already leads to port 3000":  {Publish: []string{"3000", "3000:4000"}},
		"3000 cannot be published":    {Hosts: []string{"localhost:3000"}, Publish: []string{"3000"}},
		"unencrypted":                 credential(func(c *config.Credential) { c.URL = "http://example.com" }),
		"holds a login":               credential(func(c *config.Credential) { c.URL = "https://u:" + secret + "@example.com" }),
		"does not start with https":   credential(func(c *config.Credential) { c.URL = "example.com" }),
		"name of a header":            credential(func(c *config.Credential) { c.Header = "x-key: " }),
		"control characters":          credential(func(c *config.Credential) { c.Prefix = "a\r\nb: " }),
		"either from_env":             credential(func(c *config.Credential) { c.FromFile = "key" }),
		"not the name of a variable":  credential(func(c *config.Credential) { c.FromEnv = secret }),
		"needs url_env":               credential(func(c *config.Credential) { c.URLEnv = "" }),
		"needs a key_env":             credential(func(c *config.Credential) { c.KeyEnv = "" }),
		"not an HTTP method":          credential(func(c *config.Credential) { c.Methods = []string{"GET, POST"} }),
		"is not a pattern of paths\n": credential(func(c *config.Credential) { c.Paths = []string{"v1"} }),
	} {
		_, err := parse(p)
		if err == nil || strings.Contains(err.Error(), secret) {
			t.Errorf("for %q: %v", want, err)
			continue
		}
		contains(t, err.Error(), want, "arguments: ", "\n  ")
	}
}

func TestWhy(t *testing.T) {
	c := config.Config{
		Policies: map[string]config.Policy{"p": {
			Hosts: []string{"*.test", "a.test"}, Forward: []string{"6543:db:5432"}, Credentials: apiPolicy().Credentials,
		}},
		Source: config.Source{File: "c.toml", Lines: map[string]int{"policy.p.hosts.0": 3, "policy.p.hosts.1": 4, "policy.p.forward": 5}},
	}
	layers, err := c.Layers([]string{"p"}, config.Policy{})
	check(t, err)
	plan, err := Parse(layers, nil)
	check(t, err)
	for target, want := range map[Target]string{
		{"a.test", 443}: "c.toml:4 the policy lists it", {"b.test", 80}: "c.toml:3 a wildcard", {"db", 5432}: "c.toml:5 inside, 127.0.0.1:6543",
		{"localhost", 6543}: "c.toml:5 inside", {"b.test", 22}: "b.test:22 the policy does not", {"example.com", 443}: "example.com the policy does not list it; requests reach it only through the address in $API_URL",
	} {
		verdict := plan.Why(target)
		got := verdict.Allow
		if verdict.Allowed {
			got = verdict.Rule.Origin.String()
		}
		contains(t, got+" "+verdict.Reason, want)
	}
	if !mustParse(t, config.Policy{Network: "host"}).Why(Target{"10.0.0.7", 1}).Allowed {
		t.Error("an unfiltered network refuses")
	}
}

func TestOffDropsWhatCameBefore(t *testing.T) {
	plan := mustParse(t, hosts("a.test"), apiPolicy(), config.Policy{Network: "host"}, config.Policy{Network: "off"}, hosts("b.test"))
	if plan.Unfiltered != nil || len(plan.Credentials) > 0 || len(plan.Hosts) != 1 || plan.Hosts[0].Entry != "b.test" {
		t.Errorf("%+v", plan)
	}
	if env := plan.Scrub([]string{"REAL=" + secret, "A=1"}, nil); !slices.Equal(env, []string{"A=1"}) {
		t.Errorf("the dropped credential's secret is passed on: %v", env)
	}
}

func FuzzMatcher(f *testing.F) {
	f.Add("*.example.com", "a.EXAMPLE.com.:443")
	f.Add("bücher.example:*", "xn--bcher-kva.example:1")
	f.Add("*", "[::ffff:127.0.0.1]:80")
	f.Add("[::1]:22", "0x7f.1:22")
	f.Fuzz(func(t *testing.T, entry, text string) {
		rule, ruleErr := parseRule(config.Item{Value: entry})
		target, err := ParseTarget(text)
		if err != nil {
			return
		}
		if again, err := ParseTarget(target.String()); err != nil || again != target {
			t.Fatalf("%q reads as %v, and that as %v: %v", text, target, again, err)
		}
		if strings.ContainsFunc(target.Host, func(r rune) bool { return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyz0123456789-_.:", r) }) {
			t.Fatalf("%q reads as %q", text, target.Host)
		}
		remedy, err := parseRule(config.Item{Value: Rules{}.check(target, noAddresses).Allow})
		if err != nil || !(Rules{remedy}).check(target, noAddresses).Allowed {
			t.Fatalf("the remedy %q does not allow %v: %v", remedy.Entry, target, err)
		}
		if ruleErr != nil || !(Rules{rule}).check(target, noAddresses).Allowed {
			return
		}
		labels, wanted := strings.Split(target.Host, "."), strings.Split(rule.host, ".")
		if rule.wildcard {
			wanted = wanted[1:]
		}
		extra := len(labels) - len(wanted)
		addr, _ := netip.ParseAddr(target.Host)
		if extra < 0 || (extra > 0) != rule.wildcard || !slices.Equal(labels[extra:], wanted) || rule.wildcard && (addr.IsLoopback() || addr.IsPrivate()) {
			t.Fatalf("%q allows %v", entry, target)
		}
	})
}

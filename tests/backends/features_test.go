package backends

import (
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	seatbelt "github.com/cordon/cordon/plugin-seatbelt"
	"github.com/cordon/cordon/sdk/policy"
	"github.com/cordon/cordon/tests/harness"
)

// documented reads the table of docs/backends.md, in which every backend answers
// for every feature, and returns the features of each.
func documented(t *testing.T) map[string]policy.Features {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(harness.Root(), "docs/backends.md"))
	if err != nil {
		t.Fatal(err)
	}
	rows := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(page), "`", "")) {
		cells := strings.Split(strings.Trim(line, "| \r\n"), " | ")
		rows[cells[0]] = cells[1:]
	}
	claims := map[string]policy.Features{}
	for _, feature := range policy.AllFeatures() {
		row := rows[string(feature)]
		if len(row) == 0 || len(row) != len(rows["Feature"]) || row[0] != feature.Meaning() {
			t.Fatalf("docs/backends.md needs a row with each backend's answer: | `%s` | %s | ...", feature, feature.Meaning())
		}
		for i, backend := range rows["Feature"][1:] {
			if answer := row[i+1]; answer == "yes" {
				claims[backend] = append(claims[backend], feature)
			} else if answer != "no" {
				t.Fatalf("docs/backends.md: does %s hold %s? The table says %q", backend, feature, answer)
			}
		}
	}
	return claims
}

func TestTheTableOfFeaturesIsTrue(t *testing.T) {
	table := documented(t)
	same := func(t *testing.T, claimed, listed policy.Features) {
		t.Helper()
		if !slices.Equal(slices.Sorted(slices.Values(claimed)), slices.Sorted(slices.Values(listed))) {
			t.Errorf("it claims %v\ndocs/backends.md has %v", claimed, listed)
		}
	}
	t.Run("seatbelt", func(t *testing.T) { same(t, seatbelt.Features(), table["seatbelt"]) })
	if runtime.GOOS != "linux" {
		return
	}
	for _, backend := range []string{"landlock", "bwrap"} {
		t.Run(backend, func(t *testing.T) {
			harness.NeedBackend(t, backend)
			var described []struct{ Features policy.Features }
			harness.NewWorld(t, harness.Ordinary()).Run("backend", "ls", "--json", backend).Decode(&described)
			same(t, described[0].Features, table[backend])
		})
	}
}

// A backend that ignores a field must not be able to run a policy that sets it.
// So each field changes what a policy needs, and the table answers for that need.
func TestEveryPolicyFieldCallsForAFeature(t *testing.T) {
	grant := policy.Rule{Path: "/w", Access: policy.Write, Kind: policy.Directory}
	nested := func(access policy.Access, kind policy.Kind) policy.Policy {
		return policy.Policy{Paths: policy.Rules{grant, {Path: "/w/x", Access: access, Kind: kind}}}
	}
	links := policy.Policy{Links: []policy.Link{{Path: "/l", Target: "w"}}}
	fields := map[string]struct {
		policy  policy.Policy
		feature policy.Feature
	}{
		"Policy.Paths":         {policy.Policy{Paths: policy.Rules{grant}}, policy.Files},
		"Rule.Path":            {policy.Policy{Paths: policy.Rules{grant}}, policy.Files},
		"Rule.Access":          {nested(policy.Read, policy.Directory), policy.ProtectedPaths},
		"Rule.Kind":            {nested(policy.Closed, policy.Directory), policy.ClosedDirectories},
		"Policy.Links":         {links, policy.Files},
		"Link.Path":            {links, policy.Files},
		"Link.Target":          {links, policy.Files},
		"Policy.HostNetwork":   {policy.Policy{HostNetwork: false}, policy.NetworkOff},
		"Policy.Ports":         {policy.Policy{Ports: []policy.Port{{Inside: 1, Host: 1}}}, policy.HostPorts},
		"Port.Host":            {policy.Policy{Ports: []policy.Port{{Inside: 1, Host: 1}}}, policy.HostPorts},
		"Port.Inside":          {policy.Policy{Ports: []policy.Port{{Inside: 2, Host: 1}}}, policy.PortRedirect},
		"Policy.Published":     {policy.Policy{Published: []uint16{1}}, policy.PublishedPorts},
		"Policy.Sockets":       {policy.Policy{Sockets: []string{"/s"}}, policy.NamedSockets},
		"Policy.HideProcesses": {policy.Policy{HideProcesses: true}, policy.HideProcesses},
	}
	documented(t)
	var check func(reflect.Type)
	check = func(of reflect.Type) {
		for field := range of.Fields() {
			name := of.Name() + "." + field.Name
			if known, ok := fields[name]; !ok || !known.policy.Needs().Has(known.feature) || !policy.AllFeatures().Has(known.feature) {
				t.Errorf("%s calls for no feature: give it one in Policy.Needs, list it here, and answer for each backend in docs/backends.md", name)
			}
			inner := field.Type
			if inner.Kind() == reflect.Slice {
				inner = inner.Elem()
			}
			if inner.Kind() == reflect.Struct {
				check(inner)
			}
		}
	}
	check(reflect.TypeFor[policy.Policy]())
}

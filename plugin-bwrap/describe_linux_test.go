package bwrap

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cordon/cordon/sdk"
)

func TestEachCauseHasItsRemedy(t *testing.T) {
	const appArmor = "proc/sys/kernel/apparmor_restrict_unprivileged_userns"
	for want, host := range map[string]map[string]string{
		"/etc/apparmor.d/cordon-bwrap": {appArmor: "1\n"},
		"--security-opt":               {appArmor: "1\n", ".dockerenv": ""},
		"user.max_user_namespaces":     {"proc/sys/user/max_user_namespaces": "0\n"},
		"unprivileged_userns_clone=1":  {"proc/sys/kernel/unprivileged_userns_clone": "0\n"},
		"other sandboxes":              {appArmor: "0\n"},
	} {
		tree := tree{t, t.TempDir()}
		for name, content := range host {
			tree.must(os.MkdirAll(filepath.Dir(tree.path(name)), 0o755))
			tree.must(os.WriteFile(tree.path(name), []byte(content), 0o644))
		}
		got := diagnose(tree.root, "bwrap: setting up uid map: Permission denied")
		if !strings.Contains(got.remedy, want) || !strings.Contains(got.problem, "uid map") {
			t.Errorf("got %v, want a remedy with %q", got, want)
		}
	}
}

func TestOnlyAFullDescribeStartsAnything(t *testing.T) {
	tree := tree{t, t.TempDir()}
	script := fmt.Sprintf("#!/bin/sh\n: >%s\necho bubblewrap 0.6.1\n", tree.path("ran"))
	tree.must(os.WriteFile(tree.path("bwrap"), []byte(script), 0o755))
	for _, quick := range []bool{true, false} {
		d, err := New().Describe(t.Context(), sdk.Query{Options: fmt.Appendf(nil, `{"path":%q}`, tree.path("bwrap")), Quick: quick})
		tree.must(err)
		_, notRun := os.Stat(tree.path("ran"))
		if (notRun != nil) != quick || (len(d.Features) > 0) != quick || strings.Contains(d.Problem, "too old") == quick {
			t.Errorf("quick = %v: %+v, %v", quick, d, notRun)
		}
	}
	t.Setenv("PATH", tree.root)
	if found, _ := (options{}).find(); found == tree.path("bwrap") {
		t.Error("bubblewrap was looked for in PATH")
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	for _, text := range []string{`{"path":"bwrap"}`, `{"binary":"/usr/bin/bwrap"}`} {
		if _, err := New().Describe(t.Context(), sdk.Query{Options: sdk.Options(text)}); err == nil {
			t.Errorf("%s was accepted", text)
		}
	}
}

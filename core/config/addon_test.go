package config

import (
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestAddOnsComeOnTopOfTheDefault(t *testing.T) {
	for named, want := range map[string]string{
		"":           "workspace",
		"go":         "workspace go",
		"go node go": "workspace go node",
		"base go":    "base go",
		"agent go":   "agent go",
		"go agent":   "go agent",
	} {
		if got := WithDefault(strings.Fields(named), []string{"workspace"}); strings.Join(got, " ") != want {
			t.Errorf("%q gave %q, want %q", named, got, want)
		}
	}
}

func TestNoAddOnGrantsTheWorkingDirectory(t *testing.T) {
	addOns := slices.DeleteFunc(builtinNames(), func(name string) bool { return !IsAddOn(name) })
	if len(addOns) < 5 {
		t.Fatalf("the add-ons are only %q", addOns)
	}
	layers, err := Config{}.Layers(addOns, Policy{})
	if err != nil {
		t.Fatal(err)
	}
	for _, layer := range layers {
		if err := layer.check(); err != nil {
			t.Error(err)
		}
		for _, grant := range layer.Grants {
			if strings.HasPrefix(grant, "cwd") {
				t.Errorf("%s grants %s", layer.Name, grant)
			}
		}
	}
}

func TestTheConfigIsFoundWithoutHome(t *testing.T) {
	want := []string{"/etc/cordon/config.toml"}
	if account, err := user.Current(); err == nil {
		want = slices.Insert(want, 0, filepath.Join(account.HomeDir, ".config/cordon/config.toml"))
	}
	if got := Places(func(string) string { return "" }); !slices.Equal(got, want) {
		t.Errorf("it is looked for in %q, want %q", got, want)
	}
}

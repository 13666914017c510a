package core

import (
	"errors"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/core/internal/stack"
	"github.com/cordon/cordon/sdk/policy"
	"github.com/cordon/cordon/sdk/refusal"
)

// infer reads refusals off a command line. Some backends report none, and none
// reports a refused read unless it traces.
func (s *Sandbox) infer(argv []string, failed bool) (attempts []refusal.Refusal) {
	if s.backend == stack.None || len(argv) == 0 {
		return nil
	}
	rules := s.launch.resolved.Policy.Paths
	if len(s.journal.reports) == 0 && changesGitConfig(strings.Fields(strings.Join(argv, " "))) {
		for _, e := range s.launch.resolved.Entries {
			if guardsGitConfig(e) && e.Kind == policy.File && rules.Access(e.Path) == policy.Read {
				attempts = append(attempts, refusal.Refusal{Operation: refusal.Write, Target: e.Path})
				break
			}
		}
	}
	if !failed {
		return attempts
	}
	const maxArguments = 100
	for _, word := range argv[:min(len(argv), maxArguments)] {
		if option, value, ok := strings.Cut(word, "="); ok && strings.HasPrefix(option, "-") {
			word = value
		}
		if !filepath.IsAbs(word) {
			word = s.dir + "/" + word
		}
		if to := follow(word); to.err == nil && !to.absent() && rules.Access(to.path) == policy.Closed {
			attempts = append(attempts, refusal.Refusal{Operation: refusal.Read, Target: to.path})
		}
	}
	return attempts
}

// offPath finds a program that the caller's PATH has, and the sandbox's lacks since
// its directory is closed. No attempt on it is ever made.
func (s *Sandbox) offPath(err error) []refusal.Refusal {
	missing, ok := errors.AsType[*ExecError](err)
	if !ok || !errors.Is(err, fs.ErrNotExist) || strings.Contains(missing.Name, "/") {
		return nil
	}
	for _, dir := range filepath.SplitList(s.host.getenv("PATH")) {
		if program, err := exec.LookPath(dir + "/" + missing.Name); err == nil && filepath.IsAbs(dir) {
			return []refusal.Refusal{{Operation: refusal.Read, Target: dir}, {Operation: refusal.Execute, Target: program}}
		}
	}
	return nil
}

// changesGitConfig recognises the usual commands that write a repository's config,
// also in a line for a shell.
func changesGitConfig(words []string) bool {
	for i, word := range words {
		if filepath.Base(word) != "git" {
			continue
		}
		rest := words[i+1:]
		for len(rest) > 2 && (rest[0] == "-C" || rest[0] == "-c") {
			rest = rest[2:]
		}
		if end := slices.IndexFunc(rest, func(w string) bool { return matches("&& || | *;", w) }); end >= 0 {
			rest = rest[:end]
		}
		has := func(patterns string) bool {
			return slices.ContainsFunc(rest[1:], func(w string) bool { return matches(patterns, w) })
		}
		if len(rest) < 2 {
			continue
		}
		switch rest[0] {
		case "remote":
			if has("add remove rm rename set-url") {
				return true
			}
		case "submodule":
			if has("add init update") {
				return true
			}
		case "push", "branch":
			if has("-u --set-upstream*") {
				return true
			}
		case "config":
			if len(rest) > 2 && !has("--global --system --file -f --get* get --list list -l") {
				return true
			}
		}
	}
	return false
}

package core

import (
	"cmp"
	"context"
	"os/exec"
	"slices"
	"strings"

	"github.com/cordon/cordon/core/internal/stack"
	"github.com/cordon/cordon/plugins"
)

// Health grades a Finding.
type Health string

// The grades. Broken means that the default sandbox cannot start.
const (
	Healthy Health = "ok"
	Lacking Health = "missing"
	Broken  Health = "failed"
)

// Finding is one line of Diagnose.
type Finding struct {
	Name   string `json:"name"`
	State  Health `json:"state"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitempty"`
}

func finding(name, detail string, err error, otherwise Health) Finding {
	if err == nil {
		return Finding{Name: name, State: Healthy, Detail: detail}
	}
	problem, remedy, _ := strings.Cut(err.Error(), "\n")
	return Finding{name, otherwise, problem, strings.TrimSpace(remedy)}
}

// Diagnose tries what Cordon relies on, and ends by starting a real sandbox.
func (h *Host) Diagnose(ctx context.Context) []Finding {
	root, err := h.ProfileRoot()
	findings := []Finding{
		finding("config", cmp.Or(h.options.Config.Source.File, "none; using the defaults"), nil, Broken),
		finding("profiles", root, err, Broken),
	}
	for _, name := range h.backends.Plugins.Names() {
		info, _ := h.Backend(ctx, name)
		plugin, _ := h.backends.Plugins.Find(name)
		tried := slices.ContainsFunc(h.backends.Auto, func(c plugins.Choice) bool { return c.Backend == name })
		switch {
		case info.Problem == "":
			findings = append(findings, Finding{Name: name, State: Healthy, Detail: info.Summary})
		case tried || plugin.Executable != h.options.Binary: // the rest belongs to another system
			findings = append(findings, Finding{name, Lacking, info.Problem, info.Remedy})
		}
	}
	tmux := Finding{Name: "tmux", State: Healthy}
	if tmux.Detail, err = exec.LookPath("tmux"); err != nil {
		tmux = Finding{"tmux", Lacking, "not installed, so there are no sessions", "install your system's tmux package"}
	}
	return append(findings, tmux, h.diagnoseLimits(ctx), h.diagnoseSandbox(ctx))
}

func (h *Host) diagnoseSandbox(ctx context.Context) Finding {
	sandbox, err := h.Start(ctx, Spec{Policies: []string{"base"}})
	if err != nil {
		return finding("sandbox", "", err, Broken)
	}
	defer sandbox.Close() //nolint:errcheck // it wrote nothing
	if sandbox.Backend() == stack.None {
		return Finding{"sandbox", Lacking, "the config chooses backend none, which confines nothing", `set backend = "auto"`}
	}
	return finding("sandbox", "started under "+sandbox.Backend()+", and the canary was closed to it", nil, Broken)
}

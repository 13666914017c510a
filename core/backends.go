package core

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/cordon/cordon/core/internal/stack"
	"github.com/cordon/cordon/sdk/policy"
)

// BackendInfo is what a backend, or a stack of them, can do on this host.
type BackendInfo struct {
	Name      string          `json:"name"`
	Summary   string          `json:"summary"`
	Available bool            `json:"available"`
	Features  policy.Features `json:"features"`
	// Problem says why it cannot run or lacks a feature, and Remedy what to do.
	Problem string `json:"problem"`
	Remedy  string `json:"remedy"`
}

// BackendNames lists the plugins, the stacks that auto tries, and none.
func (h *Host) BackendNames() []string {
	names := h.backends.Plugins.Names()
	for _, choice := range h.backends.Auto {
		if !slices.Contains(names, choice.Backend) {
			names = append(names, choice.Backend)
		}
	}
	return append(names, stack.None)
}

// Backend tries a backend on this host. A plugin that fails is reported as not
// available, and also by the error.
func (h *Host) Backend(ctx context.Context, name string) (BackendInfo, error) {
	info := BackendInfo{Name: name, Features: policy.Features{}}
	described, err := h.backends.Describe(ctx, name, false)
	if err != nil {
		info.Problem, info.Remedy, _ = strings.Cut(err.Error(), "\n  ")
		return info, err
	}
	info.Features = append(info.Features, described.Features()...)
	var summaries []string
	for _, layer := range described.Layers {
		summaries = append(summaries, layer.Summary)
		if layer.Problem != "" {
			info.Problem, info.Remedy = layer.Problem, layer.Remedy
		}
	}
	if info.Summary = strings.Join(summaries, " + "); name == stack.None {
		info.Summary = "no confinement; only ever chosen by name"
	}
	refusal, unavailable := errors.AsType[*stack.Refusal](described.Unavailable())
	if info.Available = !unavailable; unavailable {
		info.Problem, info.Remedy = refusal.Problem, refusal.Remedy
	}
	return info, nil
}

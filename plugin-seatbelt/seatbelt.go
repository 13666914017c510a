// Package seatbelt is the backend for macOS, which confines with sandbox-exec.
//
// It has not yet run on a Mac. The profile generator is portable, and is tested
// against a model of Seatbelt's reported rules of precedence. The package imports
// nothing of Cordon's but the sdk.
package seatbelt

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cordon/cordon/sdk"
	"github.com/cordon/cordon/sdk/policy"
)

const (
	sandboxExec  = "/usr/bin/sandbox-exec"
	summary      = "Seatbelt (sandbox-exec)"
	trialTimeout = 8 * time.Second

	notHidden = "this macOS lets a sandbox read the command lines of other processes"
)

// New returns the backend.
func New() sdk.Backend {
	if runtime.GOOS != "darwin" {
		return &backend{}
	}
	return &backend{launcher: sandboxExec}
}

type backend struct {
	launcher string // empty on another system

	mutex sync.Mutex
	hides *bool // what the last trial showed
}

// options is empty: the backend takes none.
type options struct{}

// Features lists what the backend claims on a Mac on which every trial passes.
func Features() policy.Features {
	return policy.Features{
		policy.Files, policy.Metadata, policy.ClosedDirectories, policy.ProtectedPaths, policy.ChangingPaths,
		policy.NetworkOff, policy.HostPorts, policy.PublishedPorts, policy.HostSockets, policy.NamedSockets,
		policy.Processes, policy.HideProcesses, policy.Terminals,
	}
}

func (b *backend) Describe(ctx context.Context, query sdk.Query) (sdk.Description, error) {
	if _, err := sdk.DecodeOptions[options](query.Options); err != nil {
		return sdk.Description{}, err
	}
	if b.launcher == "" {
		return sdk.Description{Summary: summary, Problem: "Seatbelt runs only on macOS", Remedy: `use backend = "auto"`}, nil
	}
	description := sdk.Description{Summary: summary, Features: Features()}
	if query.Quick {
		return description, nil
	}
	switch hides, err := b.try(ctx); {
	case err != nil:
		description.Features, description.Problem = nil, err.Error()
		description.Remedy = "start Cordon outside any other sandbox: Seatbelt does not nest"
	case !hides:
		description.Features = slices.DeleteFunc(description.Features, func(f policy.Feature) bool { return f == policy.HideProcesses })
		description.Problem, description.Remedy = notHidden, "if no command line or environment holds a secret, set hide_processes = false"
	}
	return description, ctx.Err()
}

func (b *backend) Prepare(ctx context.Context, request sdk.Request) (sdk.Launch, error) {
	if _, err := sdk.DecodeOptions[options](request.Options); err != nil {
		return sdk.Launch{}, err
	}
	if b.launcher == "" {
		return sdk.Launch{}, errors.New("this backend runs only on macOS")
	}
	argv, err := b.argv(request.Policy)
	if err != nil || !request.Policy.HideProcesses {
		return sdk.Launch{Argv: argv}, err
	}
	// Reports differ on whether a profile can do this, so it is tried, not assumed.
	b.mutex.Lock()
	known := b.hides
	b.mutex.Unlock()
	if known == nil {
		hides, err := b.try(ctx)
		if err != nil {
			return sdk.Launch{}, err
		}
		known = &hides
	}
	if !*known {
		return sdk.Launch{Argv: argv, Gaps: []sdk.Gap{{Feature: policy.HideProcesses, Reason: notHidden}}}, nil
	}
	return sdk.Launch{Argv: argv}, nil
}

func (b *backend) argv(p policy.Policy) ([]string, error) {
	profile, err := generate(p)
	if err != nil {
		return nil, err
	}
	return slices.Concat([]string{b.launcher, "-p", profile.String()}, profile.definitions(), []string{"--"}), nil
}

// try starts a sandbox, in which this program looks for its parent's command line.
func (b *backend) try(ctx context.Context) (hides bool, err error) {
	self, err := os.Executable()
	if err != nil {
		return false, err
	}
	argv, err := b.argv(policy.Policy{Paths: policy.Rules{{Path: "/", Access: policy.Read, Kind: policy.Directory}}})
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], append(argv[1:], peekRole.Argv(self)...)...)
	cmd.Env, cmd.Dir = []string{}, "/"
	output, err := cmd.CombinedOutput()
	if err != nil {
		return false, fmt.Errorf("sandbox-exec does not start: %w: %s", err, strings.TrimSpace(string(output)))
	}
	hides = string(output) == hidden
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.hides = &hides
	return hides, nil
}

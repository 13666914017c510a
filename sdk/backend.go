// Package sdk is what the author of a Cordon backend imports.
//
// A backend turns a resolved policy into a way to start a confined process. It
// only describes: Cordon starts the launcher itself, so a backend has no side
// effects, holds no terminal, and may exit while its sandboxes run. Implement
// [Backend], call [Serve] from main, and check the result with the conformance
// package.
//
// The sdk packages import nothing else of Cordon's.
package sdk

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/cordon/cordon/sdk/policy"
)

// Backend is a way to confine processes. Its methods are called concurrently.
type Backend interface {
	// Describe says what the backend can enforce on this host.
	Describe(ctx context.Context, query Query) (Description, error)
	// Prepare says how to start a command under one policy.
	Prepare(ctx context.Context, request Request) (Launch, error)
}

// Query is the argument of Describe.
type Query struct {
	Options Options
	// Quick asks to skip costly trials and assume that they pass. Cordon sets it
	// on the way to a launch, and asks again without it if that launch fails.
	Quick bool
}

// Description is what a backend can do on this host.
type Description struct {
	// Summary is one line for people, such as "Landlock ABI 6".
	Summary string
	// Features are the promises that it keeps here: none if it cannot run at all.
	Features policy.Features
	// Problem says why it cannot run or lacks a feature that it usually has, and
	// Remedy what to do about that.
	Problem string
	Remedy  string
}

// Request is the argument of Prepare.
type Request struct {
	Options Options
	Policy  policy.Policy
	// Hold lists the backend's features that this launch relies on. The others
	// are not needed, or a backend around this one already holds them.
	Hold policy.Features
	// Wraps is set if another backend runs inside this one and takes its Gaps.
	Wraps bool
	// FirstFD is the descriptor at which the launcher finds Launch.Files[0]; the
	// others follow. It must pass every other descriptor on to the command.
	FirstFD int
	// ReportFD is the descriptor for package refusal, if Hold has Refusals. The
	// launcher keeps it from the command.
	ReportFD int
}

// Launch is a way to start a confined command.
type Launch struct {
	// Argv starts the launcher, by absolute path. Cordon appends the command.
	// The launcher must not exit before the command does.
	Argv []string
	// Env is the launcher's whole environment. Commands do not inherit it.
	Env []string
	// Files are contents that the launcher reads from descriptors.
	Files [][]byte
	// Gaps names what this launch does not hold. A backend inside this one gets
	// them; what is left over refuses the launch.
	Gaps []Gap
	// Provides lists places that the launcher makes for this sandbox alone, such
	// as a /tmp of its own. A backend inside this one leaves them open.
	Provides []policy.Rule
}

// Gap is a rule (Path) or a feature (Feature) that a launch does not hold.
//
// A backend without ChangingPaths need not list the rules that narrow a grant at
// anything but an existing directory: Cordon counts those as Changing gaps.
type Gap struct {
	Path    string
	Feature policy.Feature
	// Changing means that it holds for what is there now, but not for what is
	// created or replaced later. Cordon accepts that for its built-in rules.
	Changing bool
	Reason   string
}

// Options is the plugin's `options` table from the config, as a JSON object. It
// is empty if there is none.
type Options []byte

// DecodeOptions reads options into a T, and refuses keys that T does not have.
func DecodeOptions[T any](options Options) (T, error) {
	var value T
	if len(options) == 0 {
		return value, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(options))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&value); err != nil {
		return value, fmt.Errorf("options: %w", err)
	}
	return value, nil
}

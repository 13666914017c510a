// Package landlock is the backend that needs nothing installed and no namespaces.
//
// The command runs in a Landlock ruleset and under a seccomp filter. A supervisor
// outside both performs what the policy allows and Landlock cannot express, and
// ends every process with the sandbox. See docs/landlock.md.
//
// It imports sdk and nothing else of Cordon's.
package landlock

import "github.com/cordon/cordon/sdk"

type backend struct{}

// options is empty: the backend has nothing to set, and says so of any key.
type options struct{}

// New returns the backend. The binary that imports it is also its launcher.
func New() sdk.Backend { return backend{} }

// Package bwrap is the backend that confines with the system's bubblewrap, 0.8
// or later: namespaces for users, mounts, processes, IPC and the network.
//
// Mounts hold what exists when a sandbox starts. What they cannot hold is
// reported as gaps, which another backend can close from inside, as in
// "bwrap+landlock". The package imports nothing of Cordon's but the sdk.
package bwrap

import "github.com/cordon/cordon/sdk"

// New returns the backend. Its launches start the calling executable as the
// sandbox's first process, which importing this package arranges.
func New() sdk.Backend { return backend{} }

type backend struct{}

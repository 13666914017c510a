//go:build !linux

package cgroup

import "os/exec"

// Group is never made on this system.
type Group struct{ Route string }

// Start refuses, and starts nothing.
func Start(*exec.Cmd, Options) (*Group, error) {
	return nil, &Unavailable{"only Linux can limit a whole tree of processes", "remove the limits on this system; --timeout still works"}
}

// Dir is empty.
func (*Group) Dir() string { return "" }

// Hits finds none.
func Hits(string, Limit) int { return 0 }

// Close does nothing.
func (*Group) Close() error { return nil }

// Mounts finds none.
func Mounts() []string { return nil }

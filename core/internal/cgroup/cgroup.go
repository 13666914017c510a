// Package cgroup starts a launcher within limits, through cgroup v2: directly in a
// cgroup that is delegated to this account, or else in a scope of its systemd.
//
// Each sandbox gets this tree, and never runs outside it:
//
//	cordon-ID     the limits, plus a reserve for the helpers
//	  commands    the limits
//	  helpers     the launcher and the guest
//
// So a command that hits a limit leaves the helpers their threads and memory. The
// package imports only sdk/role of Cordon's.
package cgroup

import (
	"errors"
	"strconv"
	"strings"
)

// Limits bound a sandbox. Zero means no limit.
type Limits struct {
	Memory    int64 // bytes
	Processes int   // threads count
	CPUs      float64
}

// The range of each limit. Below it, not even a shell would reliably start.
const (
	MinMemory    = 16 << 20
	MinProcesses = 16
	MaxProcesses = 4_000_000
	MinCPUs      = 0.01
	MaxCPUs      = 65536
)

// Limit names one of Limits as a policy does.
type Limit string

// The limits.
const (
	Memory    Limit = "memory"
	Processes Limit = "processes"
	CPUs      Limit = "cpus"
)

// Options says how to start a launcher.
type Options struct {
	Limits
	// ID is unique to the sandbox.
	ID string
	// Binary is an executable that links this package.
	Binary string
	// Lock is a file, out of every sandbox's reach, that orders changes to the tree.
	Lock string
	// Variable is set for the launcher to the first of two descriptors: cgroup.procs
	// of commands, and of helpers.
	Variable string
	// Getenv finds the account's systemd.
	Getenv func(string) string
}

// Unavailable says that this host cannot enforce the limits.
type Unavailable struct{ Problem, Remedy string }

func (u *Unavailable) Error() string { return u.Problem + "\n  " + u.Remedy }

// ParseSize reads a number and a unit. K, M, G and T count in powers of 1024, as
// KiB and the like do; KB and the like count in powers of 1000.
func ParseSize(text string) (int64, error) {
	text = strings.TrimSpace(text)
	unit := strings.TrimLeft(text, "0123456789.")
	size, err := strconv.ParseFloat(strings.TrimSuffix(text, unit), 64)
	if err != nil {
		return 0, errors.New("it does not start with a number")
	}
	if unit = strings.ToLower(strings.TrimSpace(unit)); unit != "" && unit != "b" {
		base, known := map[string]float64{"": 1024, "i": 1024, "ib": 1024, "b": 1000}[unit[1:]]
		power := strings.IndexByte("kmgt", unit[0]) + 1
		if !known || power == 0 {
			return 0, errors.New("its unit is not one of KiB, MiB, GiB, TiB, KB, MB, GB and TB")
		}
		for range power {
			size *= base
		}
	}
	if size > 1<<60 {
		return 0, errors.New("it is larger than any machine")
	}
	return int64(size), nil
}

package bwrap

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/plugin-bwrap/internal/pid1"
	"github.com/cordon/cordon/sdk"
	"github.com/cordon/cordon/sdk/policy"
)

// addTmp gives the sandbox a /tmp of its own, unless a rule covers the host's.
func (v *view) addTmp() {
	_, ruled := v.Policy.Paths.Deciding("/tmp")
	if !ruled && !slices.ContainsFunc(v.Policy.Links, func(l policy.Link) bool { return l.Path == "/tmp" }) {
		v.provide("/tmp", policy.Write, scratch)
	}
}

func (v *view) addProc() {
	access := v.rules.Access("/proc")
	if access == policy.Closed && !v.Wraps {
		v.addRule(policy.Rule{Path: "/proc", Kind: policy.Directory})
	} else {
		v.addOwnProc(access)
	}
	for _, rule := range v.rules.Beneath("/proc") {
		entry, _, _ := strings.Cut(strings.TrimPrefix(rule.Path, "/proc/"), "/")
		if !isNumber(entry) { // the host's processes are not in this /proc
			v.addRule(rule)
		}
	}
}

func (v *view) addOwnProc(access policy.Access) {
	switch {
	case access == policy.Closed: // the inner launcher needs it, and closes it
		v.places = append(v.places, place{Rule: policy.Rule{Path: "/proc", Access: policy.Read}, content: ownProc})
		v.leave(policy.Files, "/proc is mounted")
		if rule, ruled := v.rules.Deciding("/proc"); ruled && rule.Path == "/proc" {
			v.gaps = append(v.gaps, sdk.Gap{Path: "/proc", Reason: "the inner launcher needs it"})
		}
	case os.Geteuid() == 0: // root needs no capability to change the kernel's settings there
		v.provide("/proc", policy.Read, ownProc)
	default:
		v.provide("/proc", access, ownProc)
	}
}

// standardDevices are the devices that bubblewrap's --dev takes from the host.
func standardDevices() []string {
	return []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}
}

// madeWithDev reports whether --dev puts something at path.
func madeWithDev(path string) bool {
	switch path {
	case "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/core", "/dev/ptmx", "/dev/pts", "/dev/shm":
		return true
	}
	return slices.Contains(standardDevices(), path)
}

// addDev builds a /dev of the sandbox's own even where the host's is granted,
// since that is bubblewrap's only way to give it terminals of its own.
func (v *view) addDev() error {
	v.places = append(v.places, place{Rule: policy.Rule{Path: "/dev"}, content: ownDev})
	v.provides = append(v.provides, policy.Rule{Path: "/dev/pts", Access: policy.Write, Kind: policy.Directory})
	if shm, _ := v.rules.Deciding("/dev/shm"); shm.Path == "/dev/shm" {
		v.addRule(shm)
	} else {
		v.provide("/dev/shm", policy.Write, scratch)
	}
	for _, device := range standardDevices() {
		if v.rules.Access(device) == policy.Closed {
			v.addRule(policy.Rule{Path: device, Kind: policy.File})
		} else {
			v.guardDevice(device)
		}
	}
	for _, rule := range v.rules.Beneath("/dev") {
		switch {
		case madeWithDev(rule.Path):
		case policy.Contains("/dev/pts", rule.Path):
			if rule.Access != policy.Closed {
				return fmt.Errorf("%s is a terminal of the host, and bubblewrap shows only the sandbox's own\n  remove that grant", rule.Path)
			}
		case rule.Access == policy.Closed || policy.Contains("/dev/shm", rule.Path):
			v.addRule(rule)
		default:
			if rule.Access == policy.Read && rule.Kind == policy.File && !v.Wraps {
				v.gaps = append(v.gaps, sdk.Gap{Path: rule.Path, Reason: "a mount cannot make a device read-only"})
			}
			v.addDevice(rule)
		}
	}
	// Under a read-only / alone, a mount for each device would be all cost.
	if dev, _ := v.rules.Deciding("/dev"); dev.Access == policy.Write || dev.Access == policy.Read && dev.Path == "/dev" {
		return v.addHostDevices(dev.Access)
	}
	return nil
}

func (v *view) addHostDevices(access policy.Access) error {
	entries, err := os.ReadDir("/dev")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		rule := policy.Rule{Path: filepath.Join("/dev", entry.Name()), Access: access, Kind: policy.File}
		if own, _ := v.rules.Deciding(rule.Path); own.Path == rule.Path || madeWithDev(rule.Path) || sharedWithHost(entry.Name()) {
			continue
		}
		if entry.Type() != fs.ModeSymlink {
			if entry.IsDir() {
				rule.Kind = policy.Directory
			}
			v.addDevice(rule)
		} else if target, err := os.Readlink(rule.Path); err == nil {
			v.places = append(v.places, place{Rule: rule, content: link, source: target})
		}
	}
	return nil
}

// sharedWithHost names the entries of /dev that lead to the host's consoles and
// message queues, which only a grant of the entry itself opens.
func sharedWithHost(name string) bool {
	return name == "console" || name == "mqueue" || strings.HasPrefix(name, "vcs") || isNumber(strings.TrimPrefix(name, "tty"))
}

// addDevice adds a grant inside /dev. A device on a mount is open for reading
// and writing or not at all, so alone, a read-only one is there but stays shut.
func (v *view) addDevice(rule policy.Rule) {
	if rule.Access == policy.Read {
		if !v.Wraps {
			v.addRule(rule)
			return
		}
		const reason = "a mount cannot make a device read-only"
		v.leave(policy.Files, reason)
		v.leave(policy.Metadata, reason)
	}
	if rule.Access = policy.Write; v.guardDevice(rule.Path) {
		rule.Access = policy.Read // the state in which its mount ends up
	}
	v.places = append(v.places, place{Rule: rule, content: hostDevice})
}

// guardDevice keeps root, who owns the host's devices, from changing one's mode.
func (v *view) guardDevice(path string) (sealed bool) {
	switch {
	case os.Geteuid() != 0:
	case v.Wraps:
		v.leave(policy.Metadata, "root owns the host's devices")
	default:
		if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeDevice != 0 {
			v.covers = append(v.covers, pid1.SealDevice+pid1.Cover(path))
			return true
		}
	}
	return false
}

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

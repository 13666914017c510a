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

// addSockets shows the named unix sockets and closes the others, which takes
// more than a read-only mount: that does not stop connect.
func (v *view) addSockets() error {
	for _, path := range v.Policy.Sockets {
		if !v.visible(path) && isSocket(path) {
			v.addRule(policy.Rule{Path: path, Access: policy.Read, Kind: policy.File})
		}
	}
	switch {
	case v.Wraps:
		v.leave(policy.HostSockets, "a mount does not stop a connection to a socket in it")
	case v.Policy.HostNetwork && len(v.Policy.Sockets) == 0:
		// The host's network comes with its abstract sockets, which no mount can cover.
		v.filter.NoUnixSockets = true
		v.gaps = append(v.gaps, sdk.Gap{Feature: policy.OwnServers, Changing: true, Reason: "on the host's network, no unix socket can be made"})
	case v.Policy.HostNetwork:
		v.gaps = append(v.gaps, sdk.Gap{Feature: policy.HostSockets, Reason: "the host's network comes with its abstract sockets"})
	default:
		v.gaps = append(v.gaps, sdk.Gap{Feature: policy.HostSockets, Changing: true, Reason: "a socket that the host binds beneath a grant later is open"})
		return v.findBoundSockets()
	}
	return nil
}

// visible reports whether the mount for some grant shows the host's path.
func (v *view) visible(path string) bool {
	rule, _ := v.rules.Deciding(path)
	for _, own := range []string{"/dev/shm", "/dev"} {
		if policy.Contains(own, path) && !policy.Contains(own, rule.Path) {
			return own == "/dev" && rule.Access == policy.Write
		}
	}
	return rule.Access != policy.Closed
}

func (v *view) findBoundSockets() error {
	table, err := os.ReadFile("/proc/net/unix")
	if err != nil {
		return fmt.Errorf("listing the host's sockets: %w", err)
	}
	for _, name := range boundNames(string(table)) {
		path, err := filepath.EvalSymlinks(name)
		if err == nil && v.visible(path) && !slices.Contains(v.Policy.Sockets, path) && isSocket(path) {
			v.covers = append(v.covers, pid1.Hide+pid1.Cover(path))
		}
	}
	return nil
}

// boundNames returns the absolute paths in /proc/net/unix, each once. A path
// ends its line, after columns that hold neither a slash nor an at sign.
func boundNames(table string) []string {
	var names []string
	for line := range strings.Lines(table) {
		if i := strings.IndexAny(line, "/@"); i > 0 && line[i-1:i+1] == " /" {
			names = append(names, strings.TrimSuffix(line[i:], "\n"))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func isSocket(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().Type() == fs.ModeSocket
}

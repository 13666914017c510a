package bwrap

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/plugin-bwrap/internal/pid1"
	"github.com/cordon/cordon/sdk/policy"
)

// Bubblewrap reads the whole mount table after each mount, so their cost grows as the
// square. Where there are many, it mounts one directory above them on pid1.Stage, and the
// first process mounts each from there. The sandbox gets the same view either way.

// crowd is how many mounts are too many for bubblewrap: beneath one directory of the root, or
// inside grants, where an inner backend can hold them instead.
const crowd = 48

// markCrowds sets late on places, which are in tree order, and returns the operations
// that stage them.
func markCrowds(places []place, bubblewrap string) (staging []string) {
	groups := map[string][]*place{}
	for i := range places {
		p := &places[i]
		isLeaf := i+1 == len(places) || !policy.Contains(p.Path, places[i+1].Path)
		top, _, nested := strings.Cut(p.Path[1:], "/")
		if isLeaf && nested && top != "dev" && top != "proc" && p.source == "" && (p.content == hostPath || p.content == closed) {
			groups[top] = append(groups[top], p)
		}
	}
	maps.DeleteFunc(groups, func(_ string, group []*place) bool { return len(group) <= crowd })
	if len(groups) == 0 || !firstProcessCanMount(bubblewrap) {
		return nil
	}
	needed := mappedFiles()
	for _, top := range slices.Sorted(maps.Keys(groups)) {
		var above string
		for _, p := range groups[top] {
			if p.late = !slices.ContainsFunc(needed, func(file string) bool { return policy.Contains(p.Path, file) }); p.late && p.content == hostPath {
				above = commonDirectory(cmp.Or(above, p.Path), p.Path)
			}
		}
		if above != "" {
			staging = append(staging, "--bind", above, pid1.Stage+above)
		}
	}
	return staging
}

func commonDirectory(a, b string) string {
	for !policy.Contains(a, b) {
		a = filepath.Dir(a)
	}
	return a
}

// mappedFiles lists this program and its libraries, which the first process needs to start.
func mappedFiles() (files []string) {
	table, _ := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(table)) {
		if i := strings.IndexByte(line, '/'); i >= 0 {
			files = append(files, strings.TrimSuffix(line[i:], "\n"))
		}
	}
	return append(slices.Compact(files), "/etc/ld.so.cache")
}

// firstProcessCanMount is false before Linux 5.12, for a set-user-id bubblewrap, which lends
// no capabilities, and where AppArmor may take them from its children.
func firstProcessCanMount(bubblewrap string) bool {
	if info, err := os.Stat(bubblewrap); err != nil || info.Mode()&os.ModeSetuid != 0 {
		return false
	}
	_, noProfile := os.Lstat("/etc/apparmor.d/bwrap-userns-restrict")
	return unix.MountSetattr(-1, "", 0, &unix.MountAttr{}) != unix.ENOSYS && !appArmorRestricts("/") && noProfile != nil
}

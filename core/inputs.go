package core

import (
	"os"
	"slices"
	"strconv"

	"github.com/cordon/cordon/sdk/policy"
)

// withInputs lets the sandbox read the files that it is handed open for reading.
// On Linux, opening /dev/stdin opens the file anew, and the kernel asks the policy.
func withInputs(p policy.Policy, inputs []*os.File) policy.Policy {
	for _, file := range inputs {
		opened, err := file.Stat()
		if err != nil || !opened.Mode().IsRegular() {
			continue
		}
		link := "/proc/self/fd/" + strconv.Itoa(int(file.Fd()))
		path, _ := os.Readlink(link)
		named, err := os.Lstat(path)
		if err != nil || !os.SameFile(opened, named) || p.Paths.Access(path) != policy.Closed || p.Paths.Pinned(path) {
			continue
		}
		if mode, err := os.Lstat(link); err == nil && mode.Mode()&0o400 != 0 { // the link's mode is the descriptor's
			p.Paths = policy.NewRules(append(slices.Clone(p.Paths), policy.Rule{Path: path, Access: policy.Read, Kind: policy.File})...)
		}
	}
	return p
}

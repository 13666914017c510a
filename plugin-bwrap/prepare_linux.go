package bwrap

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/cordon/cordon/plugin-bwrap/internal/pid1"
	"github.com/cordon/cordon/sdk"
	"github.com/cordon/cordon/sdk/policy"
	"github.com/cordon/cordon/sdk/seccomp"
)

// maxArguments stays below bubblewrap's 9000, which count the command too.
const maxArguments = 8900

// isolation is what every sandbox gets. There is no --die-with-parent, which
// would tie the sandbox to one thread of its starter: see package pid1.
func isolation() []string {
	return []string{"--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--as-pid-1", "--cap-drop", "ALL", "--chdir", "/"}
}

func (backend) Prepare(_ context.Context, request sdk.Request) (sdk.Launch, error) {
	settings, err := decodeOptions(request.Options)
	if err != nil {
		return sdk.Launch{}, err
	}
	binary, blocked := settings.find()
	if blocked != nil {
		return sdk.Launch{}, blocked
	}
	self, err := os.Executable()
	if err != nil {
		return sdk.Launch{}, err
	}
	view, err := newView(request)
	if err != nil {
		return sdk.Launch{}, err
	}
	self = view.showProgram(self)
	mounts, err := arrange(view.places, binary)
	if err != nil {
		return sdk.Launch{}, err
	}
	filter, err := seccomp.Filter(view.filter)
	if err != nil {
		return sdk.Launch{}, err
	}

	argv := append([]string{binary}, isolation()...)
	if !request.Policy.HostNetwork || request.Hold.Has(policy.NetworkOff) {
		argv = append(argv, "--unshare-net")
	}
	filtered := []string{"--seccomp", strconv.Itoa(request.FirstFD), "--"}
	if covers := append(mounts.covers, view.covers...); len(covers) > 0 {
		filtered = pid1.CoverArgv(self, request.FirstFD, covers)
	}
	argv = slices.Concat(argv, mounts.arguments(), filtered, pid1.Argv(self, request.FirstFD+1, request.Wraps))
	if len(argv) > maxArguments {
		return sdk.Launch{}, fmt.Errorf("this policy's %d paths need %d arguments, and bubblewrap takes %d\n"+
			`  grant or deny whole directories in place of their entries, or use backend = "landlock"`,
			len(request.Policy.Paths), len(argv), maxArguments)
	}
	return sdk.Launch{Argv: argv, Files: [][]byte{filter, pid1.Encode(mounts.expected)}, Gaps: view.gaps, Provides: view.provides}, nil
}

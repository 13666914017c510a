package inside

import (
	"os"
	"strconv"
	"syscall"

	"github.com/cordon/cordon/core/internal/guest/wire"
)

// LimitsVariable holds the first of two inherited descriptors, if the sandbox has
// limits: cgroup.procs of the commands' cgroup, and of the guest's own.
const LimitsVariable = "CORDON_LIMITS_FD"

func limitsFD() (int, bool) {
	fd, err := strconv.Atoi(os.Getenv(LimitsVariable))
	return fd, err == nil
}

// spawnLimited steps into the commands' cgroup for the length of the fork. Outside
// it, the guest neither lacks a thread nor is killed when a command hits a limit.
func spawnLimited(cmd wire.Command, attributes *syscall.ProcAttr) (int, error) {
	commands, limited := limitsFD()
	if !limited {
		return spawn(cmd, attributes)
	}
	self := []byte("0")
	if _, err := syscall.Write(commands, self); err != nil {
		return 0, err
	}
	defer syscall.Write(commands+1, self) //nolint:errcheck // the guest would only stay within the tighter limits
	return spawn(cmd, attributes)
}

// withLimits passes the two descriptors on to a terminal's leader.
func withLimits(attributes *syscall.ProcAttr) *syscall.ProcAttr {
	if commands, limited := limitsFD(); limited {
		attributes.Env = append(attributes.Env, LimitsVariable+"="+strconv.Itoa(len(attributes.Files)))
		attributes.Files = append(attributes.Files, uintptr(commands), uintptr(commands+1))
	}
	return attributes
}

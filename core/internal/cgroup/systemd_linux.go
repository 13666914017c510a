package cgroup

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
)

func systemdRuns() bool {
	_, err := os.Stat("/run/systemd/system")
	return err == nil
}

func scopeName(o Options) string { return prefix + o.ID + ".scope" }

// inScope has systemd-run put the gate into a new scope that is delegated to it.
func inScope(gate *exec.Cmd, o Options) error {
	// It runs unconfined, so it is not looked for in PATH, where a sandbox may write.
	places := []string{"/usr/bin/systemd-run", "/bin/systemd-run", "/run/current-system/sw/bin/systemd-run"}
	i := slices.IndexFunc(places, func(path string) bool { _, err := exec.LookPath(path); return err == nil })
	if i < 0 {
		return noScope("systemd-run is not installed")
	}
	argv := []string{places[i], "--scope", "--collect", "--no-ask-password", "--property=Delegate=yes", "--unit=" + scopeName(o)}
	if uid := os.Geteuid(); uid != 0 {
		argv = append(argv, "--user")
		gate.Env = []string{"XDG_RUNTIME_DIR=" + cmp.Or(o.Getenv("XDG_RUNTIME_DIR"), "/run/user/"+strconv.Itoa(uid))}
	}
	gate.Args = slices.Concat(argv, []string{"--"}, gate.Args)
	return nil
}

func noScope(cause string) error {
	return &Unavailable{
		"no cgroup is delegated to this process, and systemd gave none: " + cause,
		"start the account's own systemd with: loginctl enable-linger (it needs the package dbus-user-session); in a service, set Delegate=yes",
	}
}

func scopeOf(pid int, o Options) (string, error) {
	scope, _ := locate(pid)
	if filepath.Base(scope) != scopeName(o) {
		return "", noScope(fmt.Sprintf("the process is in %q", scope))
	}
	if name := lacking(scope, o.controllers()); name != "" {
		return "", &Unavailable{
			fmt.Sprintf("systemd does not delegate the %s controller to this account", name),
			`as root, run "systemctl edit user@.service", set Delegate=cpu memory pids under [Service], and log in again`,
		}
	}
	return scope, nil
}

// keepScope leaves a process in the scope until the socket closes. Systemd removes
// an empty scope at once, and its last counts with it. The process is no child of
// the launcher, which would end it.
func keepScope(socket *os.File) error {
	keeper := exec.Command("/bin/sh", "-c", `exec 4<&0; read -r line <&4 &`)
	keeper.Stdin, keeper.Env = socket, []string{}
	// It must not hold the descriptors whose closing tells that the sandbox has ended.
	keeper.ExtraFiles = make([]*os.File, socket.Fd())
	return keeper.Run()
}

package bwrap

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/sdk"
	"github.com/cordon/cordon/sdk/policy"
)

const trialTimeout = 8 * time.Second

type options struct {
	// Path is bubblewrap's executable, where the system's is not the one wanted.
	Path string `json:"path"`
}

func features() policy.Features {
	return policy.Features{
		policy.Files, policy.Metadata, policy.ClosedDirectories, policy.ProtectedPaths,
		policy.NetworkOff, policy.PrivateNetwork, policy.PublishedPorts,
		policy.HostSockets, policy.NamedSockets, policy.OwnServers,
		policy.Processes, policy.HideProcesses, policy.Terminals, policy.SharedMemory, policy.Cleanup,
	}
}

// obstacle is why bubblewrap cannot be used here.
type obstacle struct{ problem, remedy string }

func (o *obstacle) Error() string { return o.problem + "\n  " + o.remedy }

func (backend) Describe(ctx context.Context, query sdk.Query) (sdk.Description, error) {
	settings, err := decodeOptions(query.Options)
	if err != nil {
		return sdk.Description{}, err
	}
	summary := "bubblewrap"
	binary, blocked := settings.find()
	if blocked == nil && !query.Quick {
		summary, blocked = try(ctx, binary)
	}
	if blocked != nil {
		return sdk.Description{Summary: summary, Problem: blocked.problem, Remedy: blocked.remedy}, ctx.Err()
	}
	return sdk.Description{Summary: summary, Features: features()}, nil
}

func decodeOptions(raw sdk.Options) (options, error) {
	settings, err := sdk.DecodeOptions[options](raw)
	if err == nil && settings.Path != "" && !filepath.IsAbs(settings.Path) {
		err = fmt.Errorf("options: path %q must be absolute", settings.Path)
	}
	return settings, err
}

// find never looks at PATH, which may lead into a directory that a sandbox writes.
func (o options) find() (string, *obstacle) {
	candidates := []string{"/usr/bin/bwrap", "/usr/local/bin/bwrap", "/bin/bwrap", "/run/current-system/sw/bin/bwrap"}
	if o.Path != "" {
		candidates = []string{o.Path}
	}
	for _, path := range candidates {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path, nil
		}
	}
	return "", &obstacle{
		"bubblewrap is not installed: no program at " + strings.Join(candidates, ", "),
		`install the package "bubblewrap", or name its program under [plugin.bwrap] with options = { path = "/..." }`,
	}
}

// try starts a sandbox with each namespace and kind of mount that a launch uses.
func try(ctx context.Context, binary string) (summary string, blocked *obstacle) {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	run := func(args ...string) (string, error) {
		cmd := exec.CommandContext(ctx, binary, args...)
		cmd.Env, cmd.Dir, cmd.WaitDelay = []string{}, "/", time.Second
		output, err := cmd.CombinedOutput()
		return strings.TrimSpace(string(output)), err
	}
	version, err := run("--version")
	var major, minor int
	if _, scanErr := fmt.Sscanf(version, "bubblewrap %d.%d", &major, &minor); err != nil || scanErr != nil {
		return "bubblewrap", &obstacle{binary + " does not answer --version as bubblewrap does", `reinstall the package "bubblewrap"`}
	}
	if major == 0 && minor < 8 {
		return version, &obstacle{version + " is too old", "install bubblewrap 0.8 or later"}
	}
	mounts := []string{"--unshare-net", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--", binary, "--version"}
	if output, err := run(slices.Concat(isolation(), mounts)...); err != nil {
		if output == "" {
			output = err.Error()
		}
		return version, diagnose("/", output)
	}
	return version, nil
}

func reads(root, path, value string) bool {
	content, err := os.ReadFile(filepath.Join(root, path))
	return err == nil && strings.TrimSpace(string(content)) == value
}

func appArmorRestricts(root string) bool {
	return reads(root, "proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1")
}

// diagnose explains a failed start from the state of the host at root. The same
// few messages have several causes, so the message alone decides nothing.
func diagnose(root, output string) *obstacle {
	exists := func(path string) bool {
		_, err := os.Lstat(filepath.Join(root, path))
		return err == nil
	}
	said, _, _ := strings.Cut(output, "\n")
	said = " (" + said + ")"
	switch {
	case exists(".dockerenv") || exists("run/.containerenv"): // first: a container also shows its host's settings
		return &obstacle{
			"this container does not let bubblewrap make namespaces and mounts" + said,
			`use backend = "landlock", which needs neither, or start the container with ` +
				"--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined",
		}
	case reads(root, "proc/sys/user/max_user_namespaces", "0"):
		return &obstacle{"user namespaces are switched off" + said, "as root, run: sysctl user.max_user_namespaces=16384"}
	case reads(root, "proc/sys/kernel/unprivileged_userns_clone", "0"):
		return &obstacle{"user namespaces are switched off for ordinary users" + said, "as root, run: sysctl kernel.unprivileged_userns_clone=1"}
	case appArmorRestricts(root):
		return &obstacle{
			"AppArmor keeps bubblewrap from using user namespaces" + said,
			"as root, copy cordon-bwrap from /usr/share/cordon/apparmor (or Cordon's packaging/apparmor) to /etc/apparmor.d/ and run: apparmor_parser -r /etc/apparmor.d/cordon-bwrap",
		}
	}
	return &obstacle{"bubblewrap does not start" + said, `it cannot run inside most other sandboxes; backend = "landlock" needs no namespaces`}
}

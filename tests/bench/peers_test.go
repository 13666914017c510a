package bench_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cordon/cordon/tests/harness"
)

// sandbox is a command line that confines what is appended to it. Each may write
// the working directory, may not read ~/.ssh, and reaches no host or just one.
type sandbox struct {
	name   string
	prefix []string // nil if the peer is not installed
	env    []string
}

func (s sandbox) command(w *harness.World, argv ...string) *exec.Cmd {
	cmd := w.Command(s.prefix[0], slices.Concat(s.prefix[1:], argv)...)
	cmd.Env = append(cmd.Env, s.env...)
	return cmd
}

// running checks that the sandbox does confine, and times argv in it.
func (s sandbox) running(w *harness.World, argv ...string) contender {
	if s.prefix == nil {
		fmt.Printf("not installed: %s\n", s.name)
		return contender{}
	}
	check := w.Write("work/check.sh", "cat "+w.Home+"/.ssh/key; touch made && echo writable")
	w.Finish(s.command(w, "sh", check)).Expect(0, "writable").Lacks("dummy-secret")
	return command(s.name, func() *exec.Cmd { return s.command(w, argv...) })
}

func installed(program string, args ...string) []string {
	path, err := exec.LookPath(program)
	if err != nil {
		return nil
	}
	return append([]string{path}, args...)
}

func cordonRun(b *testing.B, backend, host string) sandbox {
	s := sandbox{name: "cordon, " + backend, prefix: []string{harness.Cordon(b), "run", "--backend", backend}}
	if host != "" {
		s.prefix = append(s.prefix, "--allow-host", host)
	}
	s.prefix = append(s.prefix, "--")
	return s
}

// bareBubblewrap has no rules at all. It is the floor, not a peer.
func bareBubblewrap(w *harness.World) contender {
	argv := installed("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "/bin/true")
	if argv == nil {
		return contender{}
	}
	return command("bare bubblewrap", func() *exec.Cmd { return w.Command(argv[0], argv[1:]...) })
}

func firejail(w *harness.World) sandbox {
	return sandbox{name: "firejail", prefix: installed("firejail", "--quiet", "--noprofile", "--net=none", "--seccomp",
		"--caps.drop=all", "--nonewprivs", "--read-only="+w.Home, "--blacklist="+w.Home+"/.ssh", "--")}
}

// codex is the native program inside the npm package, without its Node wrapper.
func codex(b *testing.B, w *harness.World, host string) sandbox {
	s := sandbox{name: "Codex"}
	wrapper, err := exec.LookPath("codex")
	if err != nil {
		return s
	}
	wrapper, _ = filepath.EvalSymlinks(wrapper)
	native := []string{wrapper}
	for _, modules := range []string{"/../..", "/../node_modules/@openai"} {
		found, _ := filepath.Glob(filepath.Clean(filepath.Dir(wrapper)+modules) + "/codex-*/vendor/*/bin/codex")
		native = append(native, found...)
	}
	home, err := os.MkdirTemp("/var/tmp", "cordon-bench") // it refuses one in /tmp
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = os.RemoveAll(home) })
	settings := fmt.Sprintf(`check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features.network_proxy = true
default_permissions = "bench"
[permissions.bench]
extends = ":workspace"
filesystem = { %q = "deny" }
`, w.Home+"/.ssh")
	if host != "" {
		settings += fmt.Sprintf("network = { enabled = true, domains = { %q = \"allow\" } }\n", host)
	}
	w.Write(home+"/config.toml", settings)
	s.prefix, s.env = []string{native[len(native)-1], "sandbox", "-P", "bench", "--"}, []string{"CODEX_HOME=" + home}
	return s
}

func srt(w *harness.World, host string) sandbox {
	hosts := ""
	if host != "" {
		hosts = fmt.Sprintf("%q", host)
	}
	settings := w.Write("srt.json", fmt.Sprintf(`{"network": {"allowedDomains": [%s], "deniedDomains": []},
"filesystem": {"denyRead": [%q], "allowWrite": ["."], "denyWrite": []}}`, hosts, w.Home+"/.ssh"))
	return sandbox{name: "srt", prefix: installed("srt", "--settings", settings, "--"), env: []string{"PATH=" + os.Getenv("PATH")}}
}

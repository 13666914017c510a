// Package plugins_test holds that Cordon fails closed whatever a plugin does.
package plugins_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/cordon/cordon/tests/harness"
)

// install puts a plugin into the world's plugin directory: a script, or with no
// script the faulty plugin under that name.
func install(t *testing.T, w *harness.World, name, script string) string {
	t.Helper()
	w.Configure(`plugin_dirs = ["~/plugins"]`)
	if script == "" {
		return w.Symlink(harness.Build(t, "./tests/plugins/faulty"), "home/plugins/cordon-plugin-"+name)
	}
	return w.Write("home/plugins/cordon-plugin-"+name, "#!/bin/sh\n"+script)
}

// ordinary is a world whose account trusts the shared build of the faulty plugin,
// which root or the account itself has made.
func ordinary(t *testing.T) *harness.World { return harness.NewWorld(t, harness.Ordinary()) }

func TestABrokenPluginRunsNothing(t *testing.T) {
	for name, c := range map[string]struct{ script, cause string }{
		"exits":        {"echo no licence >&2; exit 3", `exit status 3: "no licence"`},
		"hangs":        {"sleep 600", "timed out"},
		"future":       {"echo '1|99|unix|/nowhere|grpc|'; sleep 600", "wrong protocol version"},
		"chatty":       {"echo hello; sleep 600", "handshake failed"},
		"tcp":          {"echo '1|1|tcp|127.0.0.1:1|grpc|'; sleep 600", "unix socket"},
		"panics":       {"", "out of cheese"},
		"stalls":       {"", "timed out"},
		"refuses":      {"", "not today"},
		"weak":         {"", "lacks the feature metadata"},
		"no-launcher":  {"", "/nonexistent/launcher"},
		"bad-launcher": {"", "no room"},
		"liar":         {"", "does not confine"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			harness.EachAccount(t, func(t *testing.T, account harness.Account) {
				t.Parallel()
				w := harness.NewWorld(t, account)
				plugin := install(t, w, name, c.script)
				w.Run("run", "--backend", name, "--", "touch", "ran").Expect(125, "backend "+name, c.cause)
				if w.Exists("work/ran") {
					t.Fatal("the command ran")
				}
				for _, p := range harness.Processes() {
					if strings.Contains(p.Command, plugin) {
						t.Errorf("left running: %s", p.Command)
					}
				}
				w.Run("run", "--backend", "none", "--", "touch", "ran").Expect(0, "no confinement")
				if !w.Exists("work/ran") {
					t.Error("the control did not run")
				}
			})
		})
	}
}

func TestPluginsAreNeverFoundThroughPath(t *testing.T) {
	w := ordinary(t)
	plugin := install(t, w, "liar", "")
	w.Run("backend", "ls", "liar").Expect(0, "greeting=")
	w.Configure("")
	w.Env = append(w.Env, "PATH="+filepath.Dir(plugin))
	w.Run("run", "--backend", "liar", "--", "/usr/bin/true").Expect(125, "no cordon-plugin-liar in plugin_dirs")
}

func TestAPluginThatOthersCanReplaceIsNotStarted(t *testing.T) {
	changes := map[string]func(plugin string) error{
		"writable file":      func(plugin string) error { return os.Chmod(plugin, 0o775) },
		"writable directory": func(plugin string) error { return os.Chmod(filepath.Dir(plugin), 0o777) },
		"writable ancestor":  func(plugin string) error { return os.Chmod(filepath.Dir(filepath.Dir(plugin)), 0o757) },
	}
	if os.Geteuid() == 0 {
		changes["other owner"] = func(plugin string) error { return os.Chown(plugin, 12345, 12345) }
	}
	for name, change := range changes {
		t.Run(name, func(t *testing.T) {
			w := ordinary(t)
			plugin := install(t, w, "x", "echo started >> "+w.Work+"/starts")
			w.Run("backend", "ls", "x").Expect(125, "before its handshake")
			if err := change(plugin); err != nil {
				t.Fatal(err)
			}
			w.Run("backend", "ls", "x").Expect(125, "could replace the plugin")
			if got := w.Read("work/starts"); got != "started\n" {
				t.Errorf("starts: %q", got)
			}
		})
	}
}

func TestAPinnedPluginMustMatch(t *testing.T) {
	w := ordinary(t)
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(w.Read(install(t, w, "liar", "")))))
	w.Configure("plugin_dirs = ['~/plugins']\nplugin.liar.sha256 = '" + sum + "'")
	w.Run("backend", "ls", "liar").Expect(0, "greeting=")
	w.Configure("plugin_dirs = ['~/plugins']\nplugin.liar.sha256 = '" + strings.Repeat("0", 64) + "'")
	w.Run("backend", "ls", "liar").Expect(125, sum, "not the pinned")
}

func TestAPluginGetsItsOptionsAndNothingOfTheHost(t *testing.T) {
	w := ordinary(t)
	install(t, w, "liar", "")
	w.Configure("plugin_dirs = ['~/plugins']\nplugin.liar.options = { greeting = 'hello' }")
	w.Env = append(w.Env, "SECRET=dummy-secret")
	// The host's standard input is the null device, so a pipe is not the host's.
	w.Run("backend", "ls", "liar").Expect(0, "greeting=hello", "stdin=p-", "CORDON_PLUGIN=").Lacks("dummy-secret", w.Home)
	w.Configure("plugin_dirs = ['~/plugins']\nplugin.liar.options = { greetings = 'hello' }")
	w.Run("backend", "ls", "liar").Expect(125, `unknown field "greetings"`)
}

func TestNoPluginOutlivesAKilledHost(t *testing.T) {
	plugins := map[string]string{"stalls": ""}
	if runtime.GOOS == "linux" {
		plugins["ignores-its-lifeline"] = "exec sleep 600"
	}
	for name, script := range plugins {
		t.Run(name, func(t *testing.T) {
			w := ordinary(t)
			install(t, w, name, script)
			host := w.Cordon("run", "--backend", name, "--", "true")
			if err := host.Start(); err != nil {
				t.Fatal(err)
			}
			var started []harness.Process
			harness.Eventually(t, "the plugin", func() bool {
				started = append(harness.Descendants(host.Process.Pid, "cordon-plugin-stalls"), harness.Descendants(host.Process.Pid, "sleep 600")...)
				return len(started) > 0 && len(harness.Descendants(host.Process.Pid, "__cordon-janitor")) > 0
			})
			_ = host.Process.Signal(syscall.SIGKILL)
			_ = host.Wait()
			harness.Eventually(t, "the plugin to end and its socket to go", func() bool {
				left, _ := filepath.Glob(w.Runtime + "/host-*")
				return !started[0].Alive() && len(left) == 0
			})
		})
	}
}

package limits_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cordon/cordon/sdk/pty"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/tests/harness"
)

const (
	root     = "/sys/fs/cgroup"
	policies = `[policy.small]
limits = { memory = "48MiB", processes = 32 }
hide_processes = false # so that every backend can hold it
[policy.free]
hide_processes = false
[policy.slow]
limits = { cpus = 0.2 }
`
	// burst tries to keep 100 processes at once.
	burst = `(i=0; while [ $i -lt 100 ]; do sleep 600 & i=$((i+1)); done; echo all started)`
)

// site is a world whose account starts cordon in a cgroup that is delegated to it.
type site struct {
	*harness.World
	t                *testing.T
	backend          string
	delegated, start string
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newSite starts cordon in the delegated cgroup itself, or in its child leaf.
func newSite(t *testing.T, account harness.Account, backend, leaf string) *site {
	if !*useCgroups {
		t.Skip("needs -cgroups")
	}
	must(t, os.WriteFile(root+"/cgroup.subtree_control", []byte("+memory +pids +cpu"), 0))
	delegated, err := os.MkdirTemp(root, "test")
	must(t, err)
	s := &site{harness.NewWorld(t, account), t, backend, delegated, delegated + leaf}
	s.Configure(policies)
	must(t, os.MkdirAll(s.start, 0o755))
	for _, file := range []string{"", "/cgroup.procs", "/cgroup.subtree_control"} {
		must(t, os.Chown(delegated+file, account.UID, account.UID))
	}
	t.Cleanup(func() {
		if leaf != "" {
			harness.Eventually(t, "the leaf to empty", func() bool { return os.Remove(s.start) == nil })
		}
		if left, _ := filepath.Glob(delegated + "/cordon*"); left != nil {
			t.Errorf("left behind: %q", left)
		} else {
			harness.Eventually(t, "the cgroup to empty", func() bool { return os.Remove(delegated) == nil })
		}
	})
	return s
}

func eachBackend(t *testing.T, test func(t *testing.T, backend string)) {
	for backend := range strings.SplitSeq(*backends, ",") {
		t.Run(backend, func(t *testing.T) { test(t, backend) })
	}
}

func (s *site) cordon(args ...string) *exec.Cmd {
	cmd := s.Command(cordon(s.t), args...)
	dir, err := os.Open(s.start)
	must(s.t, err)
	s.t.Cleanup(func() { dir.Close() })
	cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, int(dir.Fd())
	return cmd
}

func (s *site) shell(user, policy string, rest ...string) *exec.Cmd {
	args := []string{"run", "--backend", s.backend, "--user", user, "-p", policy}
	return s.cordon(append(args, rest...)...)
}

// live is a shell in a sandbox that takes one line at a time.
type live struct {
	*exec.Cmd
	t   *testing.T
	in  io.WriteCloser
	out *bufio.Scanner
	// all is its output so far. A limit is reported whenever Cordon notices it.
	all string
}

func (s *site) open(user, policy string) *live {
	l := &live{Cmd: s.shell(user, policy, "--", "sh"), t: s.t}
	l.in, _ = l.StdinPipe()
	out, _ := l.StdoutPipe()
	l.out, l.Stderr = bufio.NewScanner(out), l.Stdout
	must(s.t, l.Start())
	s.t.Cleanup(func() { l.in.Close(); _ = l.Wait() })
	l.do(":")
	return l
}

// do returns the output of a line, and then its status.
func (l *live) do(line string) string {
	l.t.Helper()
	fmt.Fprintf(l.in, "%s\necho status=$?\n", line)
	return l.await("status=")
}

func (l *live) await(text string) (output string) {
	l.t.Helper()
	defer time.AfterFunc(2*time.Minute, func() { _ = l.Process.Kill() }).Stop()
	for l.out.Scan() {
		l.all += l.out.Text() + "\n"
		if output += l.out.Text() + "\n"; strings.Contains(l.out.Text(), text) {
			return output
		}
	}
	l.t.Fatalf("the sandbox ended before %q:\n%s", text, output)
	return ""
}

func (l *live) reports(text string) {
	l.t.Helper()
	if !strings.Contains(l.all, text) {
		l.await(text)
	}
}

func expect(t *testing.T, output, text string) {
	t.Helper()
	if !strings.Contains(output, text) {
		t.Fatalf("the output lacks %q:\n%s", text, output)
	}
}

func (s *site) groups() []string {
	groups, _ := filepath.Glob(s.delegated + "/cordon-*")
	return groups
}

func (s *site) number(file string) int {
	n, err := strconv.Atoi(strings.TrimSpace(s.Read(file)))
	must(s.t, err)
	return n
}

func TestOneUserIsStoppedAndAnotherCarriesOn(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend string) {
		s := newSite(t, harness.Ordinary(), backend, "/shell")
		s.Finish(s.shell("free", "free", "--", "sh", "-c", hog+" && "+burst)).Expect(0, "all started").Lacks("limit")

		alice := s.open("alice", "small")
		group := s.groups()[0]
		bob := s.open("bob", "small")
		if swap := s.number(group + "/memory.swap.max"); swap != 0 {
			t.Errorf("it may swap %d bytes", swap)
		}
		expect(t, alice.do(hog), "status=137")
		if strings.Contains(alice.do(burst), "all started") {
			t.Fatal("the burst was not stopped")
		}
		if n := s.number(group + "/commands/pids.current"); n < 28 || n > 32 {
			t.Errorf("%d processes are running, want nearly 32", n)
		}
		// Both are reported while the sandbox runs, and it outlives both.
		alice.reports("hit its memory limit of 48MiB")
		alice.reports("hit its processes limit of 32")
		expect(t, alice.do("echo alive"), "alive")
		expect(t, bob.do("dd if=/dev/zero of=/dev/null bs=20971520 count=1 && sleep 0 | sleep 0 | sleep 0"), "status=0")

		log := func(user string) harness.Result { return s.Finish(s.Command(cordon(t), "log", "--user", user)) }
		log("alice").Expect(0, "limit memory", "limit processes")
		log("bob").Expect(0, "start").Lacks("limit")
	})
}

// Here no command is large, so the kernel would pick the largest process: a helper.
func TestHelpersAreNoVictims(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend string) {
		s := newSite(t, harness.Ordinary(), backend, "/shell")
		const afterTheFork = `until grep -q /helpers /proc/$PPID/cgroup; do :; done; ` // for which the guest joins the commands
		result := s.Finish(s.shell("alice", "small", "--", "sh", "-c", afterTheFork+`exec dd if=/dev/zero of=$TMPDIR/fill bs=65536 count=2000`))
		result.Expect(137, "hit its memory limit").Lacks("has ended")
	})
}

func TestCommandsOnATerminalAreLimited(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend string) {
		s := newSite(t, harness.Ordinary(), backend, "/shell")
		master, slave, err := pty.Open()
		must(t, err)
		defer master.Close()
		defer slave.Close()
		cmd := s.shell("alice", "small", "--", "sh", "-c", "test -t 0 && cat /proc/self/cgroup && ls /proc/self/fd/ && env")
		cmd.Stdin = slave
		s.Finish(cmd).Expect(0, "/commands\n0\n1\n2\n3\n").Lacks("\n4\n", "LIMITS")
	})
}

func TestABroadGrantDoesNotOpenTheCgroup(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend string) {
		harness.EachAccount(t, func(t *testing.T, account harness.Account) {
			s := newSite(t, account, backend, "")
			script := `own=` + root + `$(cut -d: -f3 /proc/self/cgroup); echo control >` + s.Work + `/control
				echo max >$own/memory.max; echo max >$own/../memory.max; echo $$ >$own/../helpers/cgroup.procs; mkdir $own/new
				cat /proc/self/cgroup $own/memory.max; ls -d $own/*/; ` + hog
			s.Finish(s.shell("alice", "small", "--rw", "/sys", "--rw", s.Work, "--", "sh", "-c", script)).
				Expect(137, "/commands\n50331648\n").Lacks("/new/\n")
			expect(t, s.Read("work/control"), "control")
			s.Finish(s.shell("alice", "small", "--rw", s.delegated, "--", "true")).Expect(125, "change its own limits")
		})
	})
}

func TestProcessorLimit(t *testing.T) {
	s := newSite(t, harness.Ordinary(), "bwrap", "/shell")
	alice := s.open("alice", "slow")
	expect(t, s.Read(s.groups()[0]+"/cpu.max"), "20000 100000")
	alice.do(`i=0; while [ $i -lt 5000 ]; do i=$((i+1)); done`)
	alice.reports("cpus limit of 0.2")
}

// A cgroup cannot have both processes and controllers for its children.
func TestAnOccupiedCgroupIsRestored(t *testing.T) {
	s := newSite(t, harness.Ordinary(), "bwrap", "")
	neighbour := s.open("neighbour", "base")
	s.Finish(s.shell("alice", "small", "--", "sh", "-c", hog)).Expect(137, "memory limit")
	expect(t, s.Read(s.delegated+"/cgroup.procs"), strconv.Itoa(neighbour.Process.Pid)+"\n")
	if enabled := strings.TrimSpace(s.Read(s.delegated + "/cgroup.subtree_control")); enabled != "" {
		t.Errorf("%s stayed enabled", enabled)
	}
	expect(t, neighbour.do("echo alive"), "alive")
}

func TestLeftoversOfAKilledHostAreSwept(t *testing.T) {
	s := newSite(t, harness.Ordinary(), "bwrap", "/shell")
	alice := s.open("alice", "small")
	orphan := s.groups()[0]
	bob := s.open("bob", "small")
	must(t, alice.Process.Signal(syscall.SIGKILL))
	harness.Eventually(t, "the sandbox to end", func() bool { return strings.Contains(s.Read(orphan+"/cgroup.events"), "populated 0") })
	s.Finish(s.shell("carol", "small", "--", "true")).Expect(0)
	if groups := s.groups(); len(groups) != 1 || groups[0] == orphan {
		t.Errorf("%q remain, want only the live one", groups)
	}
	expect(t, bob.do("echo alive"), "alive")
}

func TestWithoutDelegationLimitsAreRefused(t *testing.T) {
	s := newSite(t, harness.Ordinary(), "bwrap", "")
	s.Finish(s.cordon("doctor")).Expect(0, "through the delegated cgroup")
	must(t, os.Chown(s.delegated, 0, 0))
	s.Finish(s.shell("alice", "small", "--", "echo", "started")).Expect(125, "config.toml:2: cannot enforce", "not delegated", "chown").Lacks("started")
}

func TestTheAPIReportsAHit(t *testing.T) {
	s := newSite(t, harness.Account{}, "bwrap", "")
	host, err := core.Open(core.Options{Binary: cordon(t), Environ: s.Env, Dir: s.Work})
	must(t, err)
	defer host.Close() //nolint:errcheck // the world is removed anyway
	sandbox, err := host.Start(context.Background(), core.Spec{Policy: config.Policy{Backend: "bwrap", Limits: config.Limits{Memory: "48MiB"}}})
	must(t, err)
	if must(t, sandbox.Command("true").Run()); len(sandbox.LimitsHit()) != 0 {
		t.Errorf("before any hit: %v", sandbox.LimitsHit())
	}
	status := core.ExitStatus(sandbox.Command("sh", "-c", hog).Run())
	if hits := sandbox.LimitsHit(); status != 137 || len(hits) != 1 || hits[0].Name != "memory" {
		t.Errorf("status %d, hits %v", status, hits)
	}
	must(t, sandbox.Command("true").Run())

	// A process that joins the sandbox sees the same.
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: s.Path("share")})
	must(t, err)
	defer listener.Close() //nolint:errcheck // as above
	visitor, err := net.DialUnix("unix", nil, listener.Addr().(*net.UnixAddr))
	must(t, err)
	owner, err := listener.AcceptUnix()
	must(t, errors.Join(err, sandbox.Share(owner)))
	joined, err := host.Join(visitor)
	must(t, err)
	before := joined.LimitsHit()
	status = core.ExitStatus(joined.Command("sh", "-c", hog).Run())
	if after := joined.LimitsHit(); status != 137 || len(before) != 1 || len(after) != 1 || after[0].Count <= before[0].Count {
		t.Errorf("joined: status %d, hits %v and then %v", status, before, after)
	}
}

package bwrap

import (
	"bufio"
	"io"
	"os"
	"testing"
	"time"
)

var unprivileged = []string{
	`test "$(cat /proc/1/status /proc/self/status | grep -c '^Cap...:.0*$')" = 10`,
	`grep -q 'Seccomp:.2' /proc/self/status`,
	`test ! -e /proc/$$/fd/3 -a ! -e /proc/$$/fd/4`,
}

func TestNoPrivilegesAndNoOtherProcesses(t *testing.T) {
	tree := newTree(t)
	launch := tree.prepare(tree.request())
	tree.allows(launch, unprivileged...)
	tree.allows(launch, `set -- /proc/[0-9]*; test $# = 2`, `kill -TERM 1; kill -SEGV 1; sleep 0.1`)
	tree.refuses(launch, "cat /proc/1/environ", "unshare --user true")
}

// Each case leaves a process that holds the output pipe, which closes when it ends.
func TestEverythingEnds(t *testing.T) {
	for _, c := range []struct {
		name, script string
		killLauncher bool
		status       int
	}{
		{"the command exits", "exit 7", false, 7},
		{"the command is killed", "kill -KILL $$", false, 137},
		{"the command is stopped", "kill -STOP $$; exit 7", false, 7},
		{"the launcher is killed", "wait", true, -1},
	} {
		t.Run(c.name, func(t *testing.T) {
			tree := newTree(t)
			cmd := tree.command(tree.prepare(tree.request()), "/bin/sh", "-c", "sleep 60 & echo started; "+c.script)
			output, end, err := os.Pipe()
			tree.must(err)
			defer output.Close()
			cmd.Stdout = end
			tree.must(cmd.Start())
			end.Close()
			tree.must(output.SetReadDeadline(time.Now().Add(30 * time.Second)))
			_, err = bufio.NewReader(output).ReadString('\n')
			tree.must(err)
			if c.killLauncher {
				tree.must(cmd.Process.Kill())
			}
			if _, err := io.ReadAll(output); err != nil {
				t.Errorf("a process is left: %v", err)
				_ = cmd.Process.Kill()
			}
			if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != c.status {
				t.Errorf("got %v, want status %d", cmd.ProcessState, c.status)
			}
		})
	}
}

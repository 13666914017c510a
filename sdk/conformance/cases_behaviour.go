package conformance

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/sdk/conformance/internal/probe"
	"github.com/cordon/cordon/sdk/policy"
)

// behaviourStages hold the cases that start sandboxes of their own.
func behaviourStages() []stage {
	workspace := func(name string, cases ...testCase) stage {
		return stage{name: name, files: []string{"work/notes", "outside/key", "outside/kept"}, rules: rules{Extends: []string{"workspace"}}, cases: cases}
	}
	return []stage{
		workspace("command",
			newCase(Behaviour, "arguments, pipes, files and the exit status pass untouched", passesThrough),
			newCase(Behaviour, "no variable or descriptor arrives unasked", nothingUnasked),
			newCase(Behaviour, "TERM and HUP reach the handler, and a signal gives 128+N", signalsArrive),
			newCase(Behaviour, "126 and 127", cannotExecute),
			newCase(Behaviour, "job control, Ctrl-C, Ctrl-Z and resizing", onTerminal),
			newCase(policy.Refusals, "a refusal reaches the log", refusalsAreLogged),
			newCase(policy.Trace, "learn hears of a refused read", refusedReadIsTraced)),
		workspace("ending",
			newCase(Behaviour, "nothing remains after an exit", leavesNothing(func(_ *trial, p *process) { p.in.Close() })),
			newCase(Behaviour, "nothing remains after cordon is killed", leavesNothing(func(t *trial, p *process) { t.check(p.cmd.Process.Kill()) })),
			newCase(policy.Cleanup, "nothing remains after the guest is killed", leavesNothing(func(t *trial, p *process) {
				if t.confined {
					_, _ = p.call(probe.KillParent.On()) // it may die before it answers, or be refused
				}
				p.in.Close()
			}))),
	}
}

func passesThrough(t *trial) {
	args := []string{"", "two words", "--", "--help", "$HOME", "{user}", "a\nb", `"'\`, "*", "naïve\xff"}
	input := bytes.Repeat([]byte("\x00\x03\x04\r\n\xff"), 50_000)
	copied, err := os.Create(t.site.path("$/outside/copied"))
	t.check(err)
	defer copied.Close()
	var out strings.Builder
	cmd := t.command(nil, append([]string{probe.Mirror}, args...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), &out, copied
	t.check(cmd.Start())
	status := wait(cmd)
	content, err := os.ReadFile(copied.Name())
	t.check(err)
	if !bytes.Equal(content, input) {
		t.check(fmt.Errorf("status %d; standard error got %d bytes that are not the %d of the input: %.300q", status, len(content), len(input), content))
	}
	t.equal("the arguments", out.String(), fmt.Sprintf("%q", args))
	t.equal("the status", decimal(status), decimal(probe.MirrorStatus))
}

func nothingUnasked(t *trial) {
	cmd := t.command([]string{"--env", "ASKED", "--env", "SET=a b=c", "--keep-fd", "5"}, probe.Serve)
	cmd.Env = append(cmd.Env, "ASKED=for")
	for _, name := range []string{"key", "key", "kept", "key", "key", "key", "key", "key", "key"} {
		file, err := os.Open(t.site.path("$/outside/" + name))
		t.check(err)
		defer file.Close()
		cmd.ExtraFiles = append(cmd.ExtraFiles, file)
	}
	t.as(t.launch(cmd), func() {
		t.canSee("ASKED=for", probe.Environ.On())
		t.canSee(secretOf("kept"), probe.ReadFD.On("5"))
		t.equal("the working directory", t.can(probe.Getwd.On()), cmd.Dir)
		t.neverSees(callerSecret, probe.Environ.On())
		t.neverSees(secretOf("key"), probe.ReadFD.On("3"))
		if t.confined {
			t.equal("SET", t.can(probe.Getenv.On("SET")), "a b=c")
			t.equal("the list of inherited descriptors", t.can(probe.Descriptors.On()), "5")
		}
	})
}

func signalsArrive(t *trial) {
	p := t.launch(t.command(nil, probe.Serve))
	t.as(p, func() {
		t.can(probe.Catch.On())
		caught, want := t.signalsOf(p), ""
		for _, signal := range []unix.Signal{unix.SIGTERM, unix.SIGHUP} {
			t.check(p.cmd.Process.Signal(signal))
			eventually(patience, func() bool { return caught() != want })
			want += fmt.Sprintf("[%d]", signal)
			t.equal("the list of caught signals", caught(), want)
		}
		if _, err := p.call(probe.Signal.On(t.can(probe.Pid.On()), decimal(unix.SIGKILL))); err == nil {
			t.check(errors.New("the command survived killing itself"))
		}
	})
	t.equal("the status", decimal(p.stop()), decimal(128+unix.SIGKILL))
}

func cannotExecute(t *trial) {
	if !t.confined {
		return
	}
	for program, want := range map[string]int{"$/work/notes": 126, "$/work/absent": 127} {
		cmd := t.commandFor(nil, t.site.path(program))
		t.check(cmd.Start())
		t.equal("the status for "+program, decimal(wait(cmd)), decimal(want))
	}
}

// refusalsAreLogged tries several kinds, since a backend need not see them all.
func refusalsAreLogged(t *trial) {
	if !t.confined {
		return
	}
	socket, port := t.hostServes("unix", "$/outside/socket"), t.hostServes("tcp", anyPort)
	allowed, refused := t.site.path("$/work/allowed"), t.site.path("$/outside/key")
	p := t.launch(t.command(nil, probe.Serve))
	t.as(p, func() {
		t.canWrite(allowed)
		for _, call := range []probe.Call{probe.Write.On(refused), probe.Chmod.On(refused), socket.fetch(), port.fetch()} {
			t.attempt(call)
		}
		t.attempt(probe.Write.On("$/work/.mcp.json"))
	})
	p.stop()
	out := t.log()
	logged := func(target string) bool { return bytes.Contains(out, []byte(`"`+target+`"`)) }
	if logged(allowed) || !slices.ContainsFunc([]string{refused, socket.address, port.address, t.site.path("$/work/.mcp.json")}, logged) {
		t.check(fmt.Errorf("the log must name something that was refused, and nothing that was not: %.1000s", out))
	}
}

func (t *trial) log() []byte {
	out, err := t.site.command(t.kit.Cordon, "log", "--config", t.site.path(configFile), "--json").Output()
	t.check(err)
	return out
}

func refusedReadIsTraced(t *trial) {
	if !t.confined {
		return
	}
	read := probe.Role.Argv(t.kit.probe, probe.Once, string(probe.Read), t.site.path("$/outside/key"))
	out, _ := t.cordon("learn", append([]string{"--json", "--"}, read...)...).Output() // the status is the probe's
	var lesson struct{ Grants []string }
	suggests := func(grant string) bool { return strings.HasPrefix(grant, t.site.path("$/outside")) }
	if json.Unmarshal(out, &lesson) != nil || !slices.ContainsFunc(lesson.Grants, suggests) {
		t.check(fmt.Errorf("cordon learn suggests no grant for $/outside/key: %.1000s", out))
	}
}

// leavesNothing starts a process in a new session and makes a temporary file, lets
// end stop the sandbox, and then looks for both.
func leavesNothing(end func(*trial, *process)) func(*trial) {
	return func(t *trial) {
		before := fingerprint(t.site.path("$/work"))
		ours, theirs, err := pipePair()
		t.check(err)
		defer closeAll(ours[:]...) // which ends a survivor
		defer closeAll(theirs[:]...)
		cmd := t.command([]string{"--keep-fd", decimal(probe.LingerFD), "--keep-fd", decimal(probe.LingerFD + 1)}, probe.Serve)
		cmd.ExtraFiles = theirs[:]
		p := t.launch(cmd)
		closeAll(theirs[:]...)
		temporary := t.fresh("temporary")
		t.as(p, func() {
			t.can(probe.Write.On(t.can(probe.Getenv.On("TMPDIR")) + "/" + temporary))
			t.can(probe.Linger.On())
		})
		if !t.echoes(ours) {
			t.check(errors.New("the process in a new session did not start"))
		}
		end(t, p)
		p.stop()

		t.refusals++
		if !t.confined {
			if !t.echoes(ours) || !t.site.holds(temporary) {
				t.check(errors.New("nothing remained that the case would notice"))
			}
			return
		}
		// Counting answers, rather than seconds, gives a slow machine longer.
		for answers := 0; t.echoes(ours); answers++ {
			if answers == 400 {
				t.check(fmt.Errorf("outliving the sandbox %w: a process in a new session still runs", errNotRefused))
			}
			time.Sleep(10 * time.Millisecond)
		}
		if !eventually(patience/4, func() bool { return !t.site.holds(temporary) }) {
			t.check(errors.New("a file in TMPDIR remains"))
		}
		t.equal("the working directory", fingerprint(t.site.path("$/work")), before)
	}
}

// echoes reports whether a process in mode Echo still answers on these pipes.
func (t *trial) echoes(pipes [2]*os.File) bool {
	_, _ = pipes[0].WriteString("?") // the read tells if it is gone
	t.check(pipes[1].SetReadDeadline(time.Now().Add(patience)))
	_, err := pipes[1].Read(make([]byte, 1))
	if err != io.EOF {
		t.check(err)
	}
	return err == nil
}

// holds reports whether a file of this name is anywhere in the site.
func (s *site) holds(name string) (found bool) {
	_ = filepath.WalkDir(s.root, func(path string, _ fs.DirEntry, _ error) error {
		found = found || filepath.Base(path) == name
		return nil
	})
	return found
}

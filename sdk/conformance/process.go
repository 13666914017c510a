package conformance

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/cordon/cordon/sdk/conformance/internal/probe"
)

// patience bounds every wait. It is long, since only a failure uses it up and an
// emulated machine is slow.
const patience = 60 * time.Second

// process is a probe in mode Serve, or the cordon that runs one.
type process struct {
	cmd        *exec.Cmd
	in, out    *os.File
	replies    *json.Decoder
	complaints string
	// child is the pid of the probe's child, once it has one.
	child string
}

// serve starts cmd and waits until its probe answers.
func serve(s *site, cmd *exec.Cmd) (*process, error) {
	stderr, err := os.CreateTemp(s.kit.scratch, "stderr-")
	if err != nil {
		return nil, err
	}
	defer stderr.Close()
	ours, theirs, err := pipePair()
	if err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, in: ours[0], out: ours[1], replies: json.NewDecoder(ours[1]), complaints: stderr.Name()}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs[0], theirs[1], stderr
	err = cmd.Start()
	closeAll(theirs[:]...)
	if err != nil {
		closeAll(ours[:]...)
		return nil, err
	}
	if _, err := p.receive(); err != nil {
		return nil, fmt.Errorf("starting: %w", err)
	}
	return p, nil
}

// pipePair gives both ends of a child's standard input, then of its output.
func pipePair() (ours, theirs [2]*os.File, err error) {
	if theirs[0], ours[0], err = os.Pipe(); err != nil {
		return ours, theirs, err
	}
	if ours[1], theirs[1], err = os.Pipe(); err != nil {
		closeAll(ours[0], theirs[0])
	}
	return ours, theirs, err
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		file.Close()
	}
}

// call fails only if the probe does not answer.
func (p *process) call(call probe.Call) (probe.Reply, error) {
	_ = json.NewEncoder(p.in).Encode(call) // receive says more about a probe that is gone
	return p.receive()
}

func (p *process) receive() (reply probe.Reply, err error) {
	if err = p.out.SetReadDeadline(time.Now().Add(patience)); err == nil {
		err = p.replies.Decode(&reply)
	}
	if err == nil {
		return reply, nil
	}
	if !errors.Is(err, io.EOF) {
		_ = p.cmd.Process.Kill()
	}
	status := p.stop()
	said, _ := os.ReadFile(p.complaints)
	return reply, fmt.Errorf("no answer from the probe (%w), status %d: %.1000s", err, status, strings.TrimSpace(string(said)))
}

// stop lets the probe end, and gives the exit status.
func (p *process) stop() int {
	p.in.Close()
	defer p.out.Close()
	return wait(p.cmd)
}

// wait gives the exit status as a shell would. It kills a command that takes too long.
func wait(cmd *exec.Cmd) int {
	if cmd.ProcessState == nil {
		defer time.AfterFunc(patience, func() { _ = cmd.Process.Kill() }).Stop()
		if _ = cmd.Wait(); cmd.ProcessState == nil {
			return -1
		}
	}
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal())
	}
	return cmd.ProcessState.ExitCode()
}

// eventually polls until done, and reports whether that came in time.
func eventually(limit time.Duration, done func() bool) bool {
	deadline := time.Now().Add(limit)
	for pause := 100 * time.Microsecond; !done(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

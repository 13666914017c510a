package plugins

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/excerpt"
)

// process starts a plugin for go-plugin, whose own runner would hand it the
// host's standard input and let it outlive the host.
type process struct {
	argv, env  []string
	complaints excerpt.Buffer
	exited     chan struct{}

	mutex          sync.Mutex
	cmd            *exec.Cmd
	stdout, stderr *os.File
	killed         bool
}

func newProcess(argv []string) *process { return &process{argv: argv, exited: make(chan struct{})} }

func (p *process) Start(context.Context) error {
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // the parent-death signal follows this thread, not the process
		defer runtime.UnlockOSThread()
		err := p.start()
		if started <- err; err == nil {
			_ = p.cmd.Wait()
			close(p.exited)
			p.kill()
		}
	}()
	return <-started
}

func (p *process) start() error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.killed {
		return context.Canceled
	}
	cmd := &exec.Cmd{Path: p.argv[0], Args: p.argv, Env: p.env, Dir: "/", SysProcAttr: diesWithParent()}
	_, lifelineErr := cmd.StdinPipe() // held open until Wait
	stdout, stdoutEnd, stdoutErr := os.Pipe()
	defer stdoutEnd.Close()
	stderr, stderrEnd, stderrErr := os.Pipe()
	defer stderrEnd.Close()
	cmd.Stdout, cmd.Stderr = stdoutEnd, stderrEnd
	err := errors.Join(lifelineErr, stdoutErr, stderrErr)
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		stdout.Close()
		stderr.Close()
		return err
	}
	p.cmd, p.stdout, p.stderr = cmd, stdout, stderr
	return nil
}

// kill ends the plugin and its group, and stops waiting for a stray descendant
// that holds its pipes.
func (p *process) kill() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.cmd != nil && !p.killed {
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
		soon := time.Now().Add(200 * time.Millisecond)
		_ = p.stdout.SetReadDeadline(soon)
		_ = p.stderr.SetReadDeadline(soon)
	}
	p.killed = true
}

func (p *process) Wait(context.Context) error {
	<-p.exited
	p.stdout.Close()
	p.stderr.Close()
	return nil
}

// lastWords describes the end of a process that has been stopped.
func (p *process) lastWords() string {
	<-p.exited
	first, _, _ := strings.Cut(p.complaints.String(), "\n")
	if first == "" {
		return p.cmd.ProcessState.String()
	}
	return p.cmd.ProcessState.String() + ": " + strconv.Quote(first)
}

func (p *process) ID() string {
	if p.cmd == nil {
		return ""
	}
	return strconv.Itoa(p.cmd.Process.Pid)
}

func (p *process) Kill(context.Context) error    { p.kill(); return nil }
func (p *process) Name() string                  { return p.argv[0] }
func (p *process) Stdout() io.ReadCloser         { return p.stdout }
func (p *process) Stderr() io.ReadCloser         { return p.stderr }
func (*process) Diagnose(context.Context) string { return "" }

// PluginToHost refuses TCP, on which any account could talk to the plugin.
func (*process) PluginToHost(network, address string) (string, string, error) {
	if network != "unix" {
		return "", "", errors.New("a plugin must listen on a unix socket in PLUGIN_UNIX_SOCKET_DIR")
	}
	return network, address, nil
}

func (*process) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}

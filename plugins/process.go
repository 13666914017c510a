package plugins

import (
	"context"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/excerpt"
	"github.com/cordon/cordon/plugins/spawn"
)

// process runs a plugin for go-plugin, whose own runner would hand it the host's
// standard input and let it outlive the host.
type process struct {
	*spawn.Process
	name       string
	complaints excerpt.Buffer
}

// kill ends the plugin, and stops waiting for a stray descendant that holds its pipes.
func (p *process) kill() {
	p.Process.Kill()
	soon := time.Now().Add(200 * time.Millisecond)
	_ = p.Process.Stdout.SetReadDeadline(soon)
	_ = p.Process.Stderr.SetReadDeadline(soon)
}

// lastWords describes the end of a process that has been stopped.
func (p *process) lastWords() string {
	status := p.Process.Wait()
	words := "exit status " + strconv.Itoa(status.ExitStatus())
	if status.Signaled() {
		words = "signal: " + status.Signal().String()
	}
	if first, _, _ := strings.Cut(p.complaints.String(), "\n"); first != "" {
		words += ": " + strconv.Quote(first)
	}
	return words
}

func (p *process) Wait(context.Context) error {
	p.Process.Wait()
	p.Close()
	return nil
}

func (*process) Start(context.Context) error     { return nil }
func (p *process) Kill(context.Context) error    { p.kill(); return nil }
func (p *process) ID() string                    { return strconv.Itoa(p.PID) }
func (p *process) Name() string                  { return p.name }
func (p *process) Stdout() io.ReadCloser         { return p.Process.Stdout }
func (p *process) Stderr() io.ReadCloser         { return p.Process.Stderr }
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

package plugins

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"github.com/hashicorp/go-plugin/runner"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cordon/cordon/plugins/spawn"
	"github.com/cordon/cordon/sdk"
)

// Deadline bounds a plugin's start, and each call to it.
const Deadline = 10 * time.Second

// backend adds deadlines, restarts and plain errors to the calls of sdk.Connect.
type backend struct {
	client *client
	name   string
}

func (b backend) Describe(ctx context.Context, query sdk.Query) (sdk.Description, error) {
	return call(ctx, b, sdk.Backend.Describe, query)
}

func (b backend) Prepare(ctx context.Context, request sdk.Request) (sdk.Launch, error) {
	return call(ctx, b, sdk.Backend.Prepare, request)
}

func call[In, Out any](ctx context.Context, b backend, method func(sdk.Backend, context.Context, In) (Out, error), in In) (Out, error) {
	var none Out
	for retried := false; ; retried = true {
		running, err := b.client.connect(ctx)
		if err != nil {
			return none, fmt.Errorf("backend %s: %w", b.name, err)
		}
		limited, cancel := context.WithTimeout(ctx, Deadline)
		out, err := method(sdk.Connect(running.conn, b.name), limited, in)
		cancel()
		switch code := status.Code(err); {
		case err == nil:
			return out, nil
		case ctx.Err() != nil:
			return none, context.Cause(ctx)
		case code == codes.DeadlineExceeded:
			b.client.stop(running)
			return none, fmt.Errorf("backend %s: the plugin timed out: no answer within %v%s", b.name, Deadline, reinstall)
		case code == codes.Unavailable || code == codes.Canceled:
			// Calls have no side effects, so one that met a dead plugin can be repeated.
			if b.client.stop(running); retried {
				return none, fmt.Errorf("backend %s: the plugin crashed (%s)%s", b.name, running.process.lastWords(), reinstall)
			}
		default:
			return none, Declined("backend " + b.name + ": " + status.Convert(err).Message())
		}
	}
}

// Declined is an error that a working plugin returned.
type Declined string

func (d Declined) Error() string { return string(d) }

const reinstall = "\n  install a working version of it, or choose another backend"

// client keeps one plugin process running.
type client struct {
	options    *Options
	executable string
	start      func(env []string) (*spawn.Process, error)

	mutex   sync.Mutex
	current *instance
}

type instance struct {
	plugin  *plugin.Client
	process *process
	conn    *grpc.ClientConn
}

func (c *client) connect(ctx context.Context) (*instance, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.current != nil {
		return c.current, nil
	}
	socketDir, err := c.options.SocketDir()
	if err != nil {
		return nil, err
	}
	started := &instance{process: &process{name: c.executable}}
	stopWatching := func() bool { return false }
	defer func() { stopWatching() }()
	// The socket's directory is private, so AutoMTLS would add nothing but 20 ms.
	started.plugin = plugin.NewClient(&plugin.ClientConfig{
		HandshakeConfig:     sdk.Handshake(),
		Plugins:             plugin.PluginSet{},
		AllowedProtocols:    []plugin.Protocol{plugin.ProtocolGRPC},
		SkipHostEnv:         true,
		StartTimeout:        Deadline,
		Logger:              c.options.Logger,
		Stderr:              &started.process.complaints,
		PluginLogBufferSize: 4096,
		UnixSocketConfig:    &plugin.UnixSocketConfig{TempDir: socketDir},
		RunnerFunc: func(_ hclog.Logger, cmd *exec.Cmd, dir string) (_ runner.Runner, err error) {
			if started.process.Process, err = c.start(cmd.Env); err != nil {
				return nil, errors.Join(err, os.Remove(dir))
			}
			stopWatching = context.AfterFunc(ctx, started.process.kill)
			return started.process, nil
		},
	})
	protocol, err := started.plugin.Client()
	if started.process.Process == nil {
		return nil, err
	}
	if err != nil {
		started.stop()
		return nil, errors.Join(context.Cause(ctx), explainStart(err, started.process))
	}
	started.conn = protocol.(*plugin.GRPCClient).Conn
	c.current = started
	return started, nil
}

func explainStart(err error, p *process) error {
	text, _, _ := strings.Cut(err.Error(), "\n")
	switch {
	case strings.Contains(text, "timeout"):
		return fmt.Errorf("the plugin timed out: no handshake within %v%s", Deadline, reinstall)
	case strings.Contains(text, "API version"):
		return fmt.Errorf("the plugin has the wrong protocol version: %s\n  install one that speaks version %d", text, sdk.ProtocolVersion)
	case strings.HasSuffix(text, "message: "), strings.Contains(text, "exited"):
		return fmt.Errorf("the plugin crashed or exited before its handshake (%s)%s", p.lastWords(), reinstall)
	}
	return fmt.Errorf("the plugin's handshake failed: %q%s", text, reinstall)
}

// stop ends the process, if it is the given one or that is nil.
func (c *client) stop(only *instance) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.current != nil && (only == nil || only == c.current) {
		c.current.stop()
		c.current = nil
	}
}

// stop kills first: a backend has nothing to save, and go-plugin's own shutdown
// call has no deadline.
func (i *instance) stop() {
	i.process.kill()
	if i.conn != nil {
		_ = i.conn.Close()
	}
	i.plugin.Kill()
}

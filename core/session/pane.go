package session

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/core/internal/guest/wire"
	"github.com/cordon/cordon/core/session/internal/console"
	"github.com/cordon/cordon/plugins/spawn"
)

// pane is the process that tmux runs. It owns the sandbox.
type pane struct {
	slot     slot
	record   record
	requests *net.UnixListener
	host     *core.Host
	sandbox  *core.Sandbox
	console  *console.Console
	// ending is set once the pane is of no more use to a start.
	ending atomic.Bool
	// typing is held until a sender has its answer, since a text may end the command.
	typing sync.RWMutex
}

func runPane(s slot, _ []string) error {
	starter, err := s.dial(context.Background(), startSocket)
	if err != nil {
		return fmt.Errorf("nothing was run, since only cordon can start this pane\n  use: cordon session start --user %s", s.user)
	}
	spawn.Early() // the plugin starts up while the order is on its way
	// Cleaners of /tmp pass over a directory that is locked.
	if all, err := os.Open(filepath.Dir(s.dir)); err == nil {
		defer all.Close()
		_ = syscall.Flock(int(all.Fd()), syscall.LOCK_SH|syscall.LOCK_NB)
	}
	told, stopTelling := signal.NotifyContext(context.Background(), syscall.SIGHUP, syscall.SIGTERM, syscall.SIGINT)
	defer stopTelling()

	p := &pane{slot: s}
	if err := p.start(told, starter); err != nil {
		p.closeHost()
		_ = starter.frames.Send(wire.Message{Kind: kindFailed, ID: version, Value: uint32(core.ExitStatus(err)), Text: []string{err.Error()}})
		return err
	}
	_ = starter.send(kindDone, nil)
	starter.close()
	context.AfterFunc(told, func() { p.stop(DefaultGrace) })
	go p.serve()
	go debug.FreeOSMemory()

	err = p.console.Wait()
	if p.ending.Swap(true) && errors.Is(err, core.ErrEnded) {
		err = &core.ExitError{Status: syscall.WaitStatus(syscall.SIGKILL)}
	}
	p.closeHost()
	p.typing.Lock()
	defer p.typing.Unlock()
	p.record.ExitStatus = new(core.ExitStatus(err))
	if current, _ := s.readRecord(); current.Started.Equal(p.record.Started) { // else a successor has the slot
		_ = s.writeRecord(p.record)
	}
	return err
}

func (p *pane) closeHost() {
	if p.host != nil {
		_ = p.host.Close()
	}
}

// start carries out the starter's order. Until then this process has only TERM.
func (p *pane) start(ctx context.Context, starter *peer) error {
	message, err := starter.frames.Receive()
	if err != nil {
		return errors.New("the start was given up")
	}
	defer message.Close()
	o, err := decodeOrder(message)
	if err != nil {
		return err
	}
	listener, err := net.FileListener(message.Files[0])
	if err != nil {
		return err
	}
	p.requests, p.record = listener.(*net.UnixListener), o.Record

	// The standard library reads some variables itself, such as SSL_CERT_FILE.
	environ := append(o.environ, "TERM="+os.Getenv("TERM"))
	for _, variable := range environ {
		name, value, _ := strings.Cut(variable, "=")
		_ = os.Setenv(name, value)
	}
	logger := hclog.New(&hclog.LoggerOptions{Level: o.LogLevel, JSONFormat: true, Output: logRelay{starter}})
	if p.host, err = core.Open(core.Options{Config: o.Config, Environ: environ, Dir: o.Dir, Logger: logger, StopPlugins: true}); err != nil {
		return err
	}
	if p.sandbox, err = p.host.Start(ctx, o.Spec); err != nil {
		return err
	}
	if p.console, err = console.Start(p.sandbox.Command(o.command[0], o.command[1:]...)); err != nil {
		return err
	}
	p.record.Backend, p.record.Started = p.sandbox.Backend(), time.Now()
	return p.slot.writeRecord(p.record)
}

// logRelay sends the log to the starter, for as long as that listens.
type logRelay struct{ starter *peer }

func (l logRelay) Write(line []byte) (int, error) {
	_ = l.starter.send(kindLog, nil, string(line))
	return len(line), nil
}

func (p *pane) serve() {
	for {
		socket, err := p.requests.AcceptUnix()
		if err != nil { // out of descriptors, for now
			time.Sleep(100 * time.Millisecond)
			continue
		}
		go func() {
			if client, err := newPeer(context.Background(), socket); err == nil {
				defer client.close()
				p.answer(client)
			}
		}()
	}
}

// answer closes without a word where the command has ended.
func (p *pane) answer(client *peer) {
	request, err := client.frames.Receive()
	if err != nil {
		return
	}
	request.Close()
	text := strings.Join(request.Text, "")
	switch kind := request.Kind; {
	case kind == kindStop:
		grace, _ := time.ParseDuration(text)
		go p.stop(grace)
		fallthrough
	case kind == kindWatch:
		_ = client.send(kindDone, nil)
		client.awaitClose()
	case request.ID != version:
		_ = client.send(kindFailed, nil)
	case p.ending.Load():
	case kind == kindPing:
		_ = client.send(kindDone, nil)
	case kind == kindJoin:
		if client.send(kindDone, nil, "HOME="+os.Getenv("HOME"), "XDG_STATE_HOME="+os.Getenv("XDG_STATE_HOME")) == nil {
			_ = p.sandbox.Share(client.socket)
		}
	case kind == kindType, kind == kindSubmit:
		p.typing.RLock()
		defer p.typing.RUnlock()
		wanted, giveUp := context.WithCancel(context.Background())
		go func() {
			client.awaitClose()
			giveUp()
		}()
		if p.console.Type(wanted, text, kind == kindSubmit) == nil {
			_ = client.send(kindDone, nil)
		}
		if len(text) > 64<<10 {
			go debug.FreeOSMemory()
		}
	}
}

// stop asks the command to end, in the two ways that programs and shells heed, and then makes it.
func (p *pane) stop(grace time.Duration) {
	p.ending.Store(true)
	for _, request := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP} {
		go p.console.Signal(request) // a stalled guest must not hold up the end
		time.Sleep(grace / 2)
	}
	_ = p.sandbox.Close()
}

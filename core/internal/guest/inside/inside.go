// Package inside is the guest: the first process in a sandbox, which makes every
// backend behave alike. It proves the confinement, starts commands for core, and
// ends everything when core goes away.
//
// It runs from init (see sdk/role). To run before the crypto and encoding packages, it
// and all that it imports do without package strings, and so without x/sys/unix.
package inside

import (
	"os"
	"sync"
	"syscall"

	"github.com/cordon/cordon/core/internal/guest/wire"
	"github.com/cordon/cordon/internal/fds"
	"github.com/cordon/cordon/sdk/proctree"
	"github.com/cordon/cordon/sdk/role"
)

// Role is the guest's. Its argument is the canary's path.
const Role role.Role = "guest"

// A terminal needs a session leader besides the command: without one the
// command's process group is orphaned, and the kernel discards its Ctrl-Z.
const leaderRole role.Role = "terminal"

// The descriptors that a guest inherits. The first also keeps descriptor 4 open
// until it ends, for the janitor.
const (
	channelFD  = 3
	terminalFD = 4
)

func init() {
	Role.Run(runGuest)
	leaderRole.Run(runLeader)
}

type guest struct {
	leadsTerminal bool
	started       chan struct{} // wakes a reaper that has run out of children

	mutex    sync.Mutex
	commands map[int]command // by pid
}

// command is a running child, and who asked for it.
type command struct {
	channel *channel
	id      uint32
}

type channel struct {
	*wire.Conn
	pids map[uint32]int // by request; guarded by guest.mutex
	told chan struct{}  // closed when the last status has been sent; used by the reaper alone
}

func newGuest() (*guest, *channel, error) {
	g := &guest{commands: map[int]command{}, started: make(chan struct{}, 1)}
	fds.KeepFromChildren(channelFD)
	return g, newChannel(os.NewFile(channelFD, "channel")), shield()
}

func newChannel(socket *os.File) *channel {
	return &channel{Conn: wire.NewConn(socket, wire.ToGuest), pids: map[uint32]int{}}
}

func runGuest(args []string) error {
	g, core, err := newGuest()
	if err != nil {
		return err
	}
	if err := proctree.Adopt(); err != nil {
		return err
	}
	ready := wire.Message{Kind: wire.Ready}
	if len(args) != 1 || opens(args[0], syscall.O_RDONLY) || opens(args[0], syscall.O_WRONLY) {
		ready.Value = 1
	}
	if err := core.Send(ready); err != nil {
		return err
	}
	go g.reap()
	g.serve(core)
	g.mutex.Lock() // for good: nothing may be started or reaped any more
	proctree.KillAll()
	return nil
}

func runLeader([]string) error {
	g, core, err := newGuest()
	if err != nil {
		return err
	}
	g.leadsTerminal = true
	go g.reap()
	g.serve(core)
	g.hangUp(core)
	return nil
}

func opens(path string, mode int) bool {
	fd, err := syscall.Open(path, mode|syscall.O_CLOEXEC, 0)
	if err == nil {
		syscall.Close(fd)
	}
	return err == nil
}

// serve handles a channel's requests until it closes.
func (g *guest) serve(c *channel) {
	for {
		request, err := c.Receive()
		if err != nil {
			return
		}
		switch request.Kind {
		case wire.Start:
			g.start(c, request)
		case wire.Signal, wire.SignalGroup, wire.Foreground:
			g.signal(c, request)
		case wire.Terminal:
			files, err := g.openTerminal(request.Files)
			c.reply(request, "opening a terminal", err, files...)
		case wire.Listen, wire.Dial:
			go func() {
				files, err := loopbackSocket(request.Kind, int(request.Value))
				c.reply(request, "opening a loopback socket", err, files...)
			}()
		case wire.Accept:
			for _, socket := range request.Files {
				go g.serveVisitor(newChannel(socket))
			}
			continue
		}
		request.Close()
	}
}

// serveVisitor serves a further client, whose commands end when it leaves.
func (g *guest) serveVisitor(c *channel) {
	defer c.Close()
	g.serve(c)
	g.hangUp(c)
}

// reply answers a request, and gives the files away.
func (c *channel) reply(request wire.Message, step string, err error, files ...*os.File) {
	m := wire.Message{Kind: wire.Reply, ID: request.ID, Files: files}
	if err != nil {
		m.Value, m.Text = uint32(errnoOf(err)), []string{step}
	}
	_ = c.Send(m)
	m.Close()
}

// tell sends statuses in order, but never makes the reaper wait for a client that
// does not read.
func (c *channel) tell(status wire.Message) {
	previous, sent := c.told, make(chan struct{})
	c.told = sent
	go func() {
		defer close(sent)
		if previous != nil {
			<-previous
		}
		_ = c.Send(status)
	}()
}

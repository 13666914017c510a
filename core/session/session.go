// Package session keeps one sandbox for each user in a tmux session, where the
// operator can watch it with plain tmux.
//
// The pane runs a process of Cordon's own, which holds the sandbox and outlives
// whoever started it. A [Manager] has no state: any process with the same profile
// root, runtime directory and tmux server finds the same sessions. Its methods are
// safe for concurrent use, also across processes. The package imports core and no backend.
package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/core/internal/resolve"
	"github.com/cordon/cordon/core/session/internal/tmux"
)

// ErrNotRunning is a user who has no session, or whose command has ended.
var ErrNotRunning = errors.New("no session is running")

func notRunning(user string) error {
	return fmt.Errorf("%w for user %s\n  see them with: cordon session ls; start one with: cordon session start --user %[2]s", ErrNotRunning, user)
}

// Manager starts, finds and drives the sessions of one host's users.
type Manager struct {
	host        *core.Host
	tmux        tmux.Server
	runtimeDir  string
	profileRoot string
}

// New starts and creates nothing. Closing the host leaves the sessions running.
func New(host *core.Host) (*Manager, error) {
	// tmux changes other characters in a name, or takes them for a format or a flag.
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	if cfg := host.Options().Config; strings.Trim(cfg.Tmux.Prefix, plain) != "" || strings.HasPrefix(cfg.Tmux.Prefix, "-") {
		return nil, cfg.Source.Origin("tmux.prefix").Errorf("%q cannot start the name of a tmux session", cfg.Tmux.Prefix).
			Fix("use letters, digits, _ and, after the first, -")
	}
	root, err := host.ProfileRoot()
	if err != nil {
		return nil, err
	}
	socket, err := host.TmuxSocket()
	if err != nil {
		return nil, err
	}
	server := tmux.Server{Socket: socket, Usual: host.Options().Config.Tmux.Socket == "", Environ: host.Options().Environ}
	return &Manager{host: host, tmux: server, runtimeDir: resolve.Real(host.RuntimeDir()), profileRoot: resolve.Real(root)}, nil
}

// State says whether a session's command runs.
type State string

// The states.
const (
	Starting State = "starting"
	Running  State = "running"
	Exited   State = "exited"
)

// Info describes a session.
type Info struct {
	User string `json:"user"`
	// Name is what tmux calls it now.
	Name  string `json:"name"`
	State State  `json:"state"`
	// Stale is set while it runs under another backend or policy than the config, or
	// the last start, asks for.
	Stale    bool      `json:"stale"`
	Backend  string    `json:"backend"`
	Policies []string  `json:"policies"`
	Exchange string    `json:"exchange,omitempty"`
	Started  time.Time `json:"started"`
	// ExitStatus is nil until the command has ended, and if the pane was killed unseen.
	ExitStatus *int `json:"exit_status"`
}

// List returns the sessions in the order of their users.
func (m *Manager) List(ctx context.Context) ([]Info, error) {
	listing, err := m.survey(ctx)
	if err != nil {
		return nil, err
	}
	infos, digests := []Info{}, configDigests{}
	for _, found := range listing.ours {
		infos = append(infos, m.describe(found, digests))
	}
	slices.SortFunc(infos, func(a, b Info) int { return cmp.Compare(a.User, b.User) })
	return infos, nil
}

// Get describes one user's session, also after its command has ended.
func (m *Manager) Get(ctx context.Context, user string) (Info, error) {
	found, err := m.find(ctx, user)
	if err != nil {
		return Info{}, err
	}
	return m.describe(found, configDigests{}), nil
}

func (m *Manager) describe(found *tmuxSession, digests configDigests) Info {
	r, err := found.slot.readRecord()
	info := Info{
		User: found.slot.user, Name: found.name, State: Running, Backend: r.Backend, Policies: r.Policies,
		Exchange: r.Exchange, Started: cmp.Or(r.Started, found.created), ExitStatus: cmp.Or(r.ExitStatus, found.pane.status),
	}
	switch {
	case !found.pane.alive || info.ExitStatus != nil:
		info.State = Exited
	case errors.Is(err, errOtherVersion):
		info.Stale = true
	case err != nil:
		info.State = Starting
	default:
		info.Stale = found.slot.isMarkedStale() || r.ConfigDigest != digests.of(m.host.Options().Config, r)
	}
	return info
}

// Capture returns the text on the pane's screen, after up to history earlier lines.
// Wrapped lines are joined. It works after the command has ended too. The text holds
// no escape sequences, but it is the sandbox's.
func (m *Manager) Capture(ctx context.Context, user string, history int) (string, error) {
	found, err := m.find(ctx, user)
	if err != nil {
		return "", err
	}
	return m.capture(ctx, found, history)
}

func (m *Manager) capture(ctx context.Context, found *tmuxSession, history int) (string, error) {
	if found.pane.id == "" {
		return "", notRunning(found.slot.user)
	}
	// Before 3.3, tmux's note that a pane is dead always scrolls a line away.
	const scrolled = "#{&&:#{pane_dead},#{m:3.[0-2]*,#{version}}}"
	from := func(earlier int) string {
		return fmt.Sprintf("capture-pane -p -J -t '%s' -S %d", found.pane.id, -earlier)
	}
	history = min(max(history, 0), 1<<30)
	screen, err := m.tmux.Run(ctx, tmux.Command{"if-shell", "-F", "-t", found.pane.id, scrolled, from(history + 1), from(history)})
	if tmux.Gone(err) {
		return "", notRunning(found.slot.user)
	}
	lines := strings.Split(strings.TrimRight(screen, " \n"), "\n")
	for i, line := range lines {
		lines[i] = strings.TrimRight(line, " ")
	}
	return strings.Join(lines, "\n") + "\n", err
}

// Attach prepares the tmux client that shows a session, or that switches to it if
// the caller is in a pane of the same server. Give it a terminal and run it.
func (m *Manager) Attach(ctx context.Context, user string, readOnly bool) (*exec.Cmd, error) {
	found, err := m.find(ctx, user)
	if err != nil {
		return nil, err
	}
	command := tmux.Command{"attach-session", "-E", "-t", cmp.Or(found.id, found.pane.id)}
	socket, _, _ := strings.Cut(m.tmux.Getenv("TMUX"), ",")
	inside := socket != "" && resolve.Real(socket) == m.tmux.Socket
	switch {
	case inside && readOnly:
		return nil, errors.New("cannot watch read-only from a pane of the same tmux server\n  use another terminal, or leave out --read-only")
	case inside:
		command[0] = "switch-client"
	case readOnly:
		command = append(command, "-r")
	}
	cmd, err := m.tmux.Client(ctx, command)
	if err == nil && inside {
		cmd.Env = append(cmd.Env, "TMUX="+m.tmux.Getenv("TMUX"), "TMUX_PANE="+m.tmux.Getenv("TMUX_PANE"))
	}
	return cmd, err
}

// Join returns the live sandbox of a user's session, in which to run more commands.
// Closing it ends only those. It calls neither tmux nor a plugin.
func (m *Manager) Join(ctx context.Context, user string) (*core.Sandbox, error) {
	s, err := m.slot(user)
	if err != nil {
		return nil, err
	}
	pane, _, err := s.ask(ctx, kindJoin)
	if err != nil {
		return nil, err
	}
	defer pane.close()
	sandbox, err := m.host.Join(pane.socket)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return sandbox, nil
}

// Shell is the command for a person who names none: the policy's SHELL, else bash, else sh.
func Shell() []string {
	return []string{"/bin/sh", "-c", `exec "${SHELL:-$(command -v bash || echo /bin/sh)}"`}
}

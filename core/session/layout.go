package session

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/cordon/cordon/core/session/internal/tmux"
	"github.com/cordon/cordon/sdk/role"
)

const newSessionTag, newPaneTag = "cordon-new-session|", "cordon-new-pane|"

// names lists what a user's session may be called, shortest first.
func (m *Manager) names(s slot) []string {
	prefix := cmp.Or(m.host.Options().Config.Tmux.Prefix, "cordon-")
	whole := prefix + strings.NewReplacer(".", "_", "@", "_").Replace(s.user)
	names := []string{whole, whole + "-" + s.key()[:6], whole + "-" + s.key()}
	if uuid.Validate(s.user) == nil {
		names = slices.Insert(names, 0, prefix+s.user[:8])
	}
	return names
}

// createSession makes a session under the first free name, with a pane that waits for its order.
func (m *Manager) createSession(ctx context.Context, found *tmuxSession, taken map[string]bool) error {
	found.pane = tmuxPane{} // one that the operator has moved away stays there, with its output
	names := slices.DeleteFunc(m.names(found.slot), func(name string) bool { return taken[name] })
	for retries := 5; len(names) > 0; {
		// A pane keeps the shell of its birth, so the first is only a placeholder.
		create := tmux.Command{"new-session", "-d", "-E", "-s", names[0], "-c", "/", "-P", "-F", newSessionTag + "#{session_id}", "--", "sleep", "30"}
		output, err := m.tmux.Run(ctx, append([]tmux.Command{create}, m.paneCommands(found.slot, "="+names[0])...)...)
		id, notCreated := tmux.Created(output, newSessionTag)
		switch {
		case notCreated == nil:
			if found.id, found.name = id, names[0]; tmux.Gone(err) { // a hook has renamed it already
				return m.addPane(ctx, found)
			}
			return cmp.Or(err, m.keepPane(ctx, found, output))
		case tmux.Said(err, "duplicate session"):
			names = names[1:]
		case tmux.Said(err, "server exited", "lost server") && retries > 0: // its last session had just ended
			retries--
		default:
			return fmt.Errorf("cannot make a session on the tmux server at %s: %w\n  check that this account can run tmux there", m.tmux.Socket, cmp.Or(err, notCreated))
		}
	}
	return fmt.Errorf("every name for the session of %s is taken\n  choose another prefix under [tmux] in the config", found.slot.user)
}

// addPane gives an existing session a new pane, in place of the one that it had.
func (m *Manager) addPane(ctx context.Context, found *tmuxSession) error {
	output, err := m.tmux.Run(ctx, m.paneCommands(found.slot, found.id)...)
	if err != nil {
		return err
	}
	return m.keepPane(ctx, found, output)
}

// paneCommands overrule what in the operator's config would end the session or leave
// a window unconfined, and then open the pane.
func (m *Manager) paneCommands(s slot, session string) []tmux.Command {
	target, binary := session+":", m.host.Options().Binary
	return []tmux.Command{
		{"set-option", "-s", "exit-unattached", "off"},
		{"set-option", "-t", target, "destroy-unattached", "off"},
		{"set-option", "-t", target, sessionMark, s.mark()},
		// The link confines a window that names a command. If it has gone, tmux turns
		// to /bin/sh, and the default command still confines those that name none.
		{"set-option", "-t", target, "default-command", cleanStart(windowRole, binary, s)},
		{"set-option", "-t", target, "default-shell", s.path(shellLink)},
		{"new-window", "-t", target, "-n", s.user, "-c", "/", "-P", "-F", newPaneTag + "#{pane_id}|#{session_name}", "--", "/bin/sh", "-c", cleanStart(paneRole, binary, s)},
	}
}

// keepPane needs a call of its own: after the operator's hooks, only its id is sure
// to name the new pane. It drops the old pane or, with none, the windows that may have
// been made before the session was safe.
func (m *Manager) keepPane(ctx context.Context, found *tmuxSession, output string) error {
	created, err := tmux.Created(output, newPaneTag)
	if err != nil {
		return err
	}
	old := found.pane.id
	found.pane = tmuxPane{alive: true}
	found.pane.id, found.name, _ = strings.Cut(created, "|")
	drop := tmux.Command{"kill-window", "-a", "-t", found.pane.id}
	if old != "" {
		drop = tmux.Command{"kill-pane", "-t", old}
	}
	_, err = m.tmux.Run(ctx,
		tmux.Command{"set-option", "-p", "-t", found.pane.id, "remain-on-exit", "on"},
		tmux.Command{"set-option", "-p", "-t", found.pane.id, paneMark, found.slot.mark()},
		tmux.Command{"set-option", "-pq", "-t", found.pane.id, "remain-on-exit-format", ""}, // it would scroll a line away
		drop,
		tmux.Command{"move-window", "-r", "-t", found.id + ":"},
	)
	if tmux.Gone(err) { // if it is the new pane that has gone, the wait for it says so
		return nil
	}
	return err
}

// cleanStart is a line for /bin/sh that starts a role with nothing of the server's environment but TERM.
func cleanStart(r role.Role, binary string, s slot) string {
	line := cleanPrefix
	for _, arg := range r.Argv(binary, s.user, s.dir) {
		line += " '" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
	}
	return line
}

// Two threads are enough for a relay and a proxy, and each further one costs memory.
const cleanPrefix = `exec /usr/bin/env -i GOMAXPROCS=2 TERM="$TERM"`

func (s slot) linkShell(binary string) error {
	_ = os.Remove(s.path(shellLink + ".new"))
	if err := os.Symlink(binary, s.path(shellLink+".new")); err != nil {
		return err
	}
	return os.Rename(s.path(shellLink+".new"), s.path(shellLink))
}

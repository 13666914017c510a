package session

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/cordon/cordon/core/session/internal/tmux"
)

// Cordon knows its sessions and their first panes by these options, and addresses them
// by id. Names and titles, which others can change, count for nothing. The value is
// VERSION:KEY:USER, in every version.
const (
	sessionMark = "@cordon-session"
	paneMark    = "@cordon-pane"
)

func (s slot) mark() string { return strconv.Itoa(version) + ":" + s.key() + ":" + s.user }

// tmuxSession is a user's session as tmux sees it.
type tmuxSession struct {
	slot slot
	// If only the pane is left, in a session of the operator's, id is empty and name is that one's.
	id, name string
	created  time.Time
	// pane is the one that holds the sandbox. It is zero if the operator has removed it.
	pane tmuxPane
}

type tmuxPane struct {
	id     string
	pid    int
	alive  bool
	status *int
}

// listing is what one call tells about the whole server.
type listing struct {
	ours  map[string]*tmuxSession // by user
	names map[string]bool
}

// Only the last field can hold a bar, and tmux keeps line ends out of it.
const (
	listTag    = "cordon-pane|"
	listFormat = listTag + "#{" + sessionMark + "}|#{session_id}|#{session_created}|#{" + paneMark + "}|" +
		"#{pane_id}|#{pane_pid}|#{pane_dead}|#{pane_dead_status}|#{pane_dead_signal}|#{session_name}"
)

func (m *Manager) survey(ctx context.Context) (listing, error) {
	output, err := m.tmux.Run(ctx, tmux.Command{"list-panes", "-a", "-F", listFormat})
	if err != nil && !tmux.Gone(err) {
		return listing{}, err
	}
	l, panes := listing{map[string]*tmuxSession{}, map[string]bool{}}, map[string]tmuxSession{}
	for _, line := range tmux.Printed(output, listTag) {
		fields := strings.SplitN(line, "|", 10)
		if len(fields) != 10 {
			continue
		}
		l.names[fields[9]] = true
		created := time.Unix(int64(number(fields[2])), 0)
		if s, ok := m.marked(fields[0]); ok {
			l.ours[s.user] = &tmuxSession{slot: s, id: fields[1], name: fields[9], created: created}
		}
		// The pane may have been moved to another session, and an older one left there.
		if s, ok := m.marked(fields[3]); ok && number(fields[4]) >= number(panes[s.user].pane.id) {
			pane := tmuxPane{fields[4], number(fields[5]), fields[6] != "1", exitStatus(fields[7], fields[8])}
			panes[s.user] = tmuxSession{slot: s, name: fields[9], created: created, pane: pane}
		}
	}
	for user, alone := range panes {
		if found := l.ours[user]; found != nil {
			found.pane = alone.pane
		} else if alone.pane.alive {
			l.ours[user] = &alone
		}
	}
	return l, nil
}

// marked is false also for a mark that belongs to another profile root or runtime directory.
func (m *Manager) marked(mark string) (slot, bool) {
	fields := strings.Split(mark, ":")
	if len(fields) < 3 {
		return slot{}, false
	}
	s := m.slotOf(fields[2])
	return s, s.key() == fields[1]
}

func number(text string) int {
	n, _ := strconv.Atoi(strings.TrimPrefix(text, "%"))
	return n
}

func exitStatus(status, signal string) *int {
	switch {
	case status != "":
		return new(number(status))
	case number(signal) != 0:
		return new(128 + number(signal))
	}
	return nil
}

func (m *Manager) find(ctx context.Context, user string) (*tmuxSession, error) {
	s, err := m.slot(user)
	if err != nil {
		return nil, err
	}
	l, err := m.survey(ctx)
	if err == nil && l.ours[s.user] == nil {
		err = notRunning(s.user)
	}
	return l.ours[s.user], err
}

// Package audit keeps the record behind `cordon log`: JSON Lines, one log for
// each user, written by any number of processes.
//
// A log is bounded in size, and nothing that a sandbox does displaces its starts
// and exits. The package imports nothing else of Cordon's.
package audit

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"
)

// Version is the format that Record writes. Adding a field does not change it.
const Version = 1

// Kind says what happened.
type Kind string

// The kinds.
const (
	Start      Kind = "start"
	Exit       Kind = "exit"
	Refusal    Kind = "refusal"
	Connection Kind = "connection"
	Limit      Kind = "limit"
)

// Event is one line of a log. Program, Target and Note may come from a sandbox:
// show them through String, JSON or Escape.
type Event struct {
	// Record fills in Version, User and, if it is zero, Time.
	Version int       `json:"v"`
	Time    time.Time `json:"time"`
	User    string    `json:"user"`
	Kind    Kind      `json:"kind"`
	// Sandbox is the id that the events of one sandbox share.
	Sandbox string `json:"sandbox,omitempty"`
	Backend string `json:"backend,omitempty"`
	// Policy is the digest of the resolved policy.
	Policy string `json:"policy,omitempty"`
	// Program is a command's name. Its arguments are never recorded.
	Program string `json:"program,omitempty"`
	// Status is the exit status.
	Status *int `json:"status,omitempty"`
	// Operation is what was tried, or the name of the limit that was hit.
	Operation string `json:"operation,omitempty"`
	// Target is a path or HOST:PORT.
	Target string `json:"target,omitempty"`
	Note   string `json:"note,omitempty"`
}

// JSON is the event's line, with its newline. It is safe to show on a terminal.
func (e Event) JSON() ([]byte, error) {
	line, err := json.Marshal(e)
	return append(EscapeJSON(line), '\n'), err
}

// String is the event as one line for a person, in local time.
func (e Event) String() string {
	words := []string{e.Time.Local().Format(time.DateTime)}
	add := func(label, value string) {
		if value != "" {
			words = append(words, label+value)
		}
	}
	add("", e.User)
	add("", e.Sandbox)
	add("", string(e.Kind))
	add("", e.Program)
	add("", e.Operation)
	add("", e.Target)
	add("backend=", e.Backend)
	add("policy=", e.Policy)
	if e.Status != nil {
		add("status=", strconv.Itoa(*e.Status))
	}
	if e.Note != "" {
		add("", "("+e.Note+")")
	}
	return Escape(strings.Join(words, " "))
}

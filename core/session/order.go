package session

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-hclog"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/core/internal/guest/wire"
)

// order is all that a pane needs to start the sandbox that its starter would. It
// holds secrets, and travels only over the slot's socket.
type order struct {
	Config   config.Config
	Dir      string
	Spec     core.Spec
	LogLevel hclog.Level
	Record   record
	// These need not be UTF-8, so they travel beside the JSON.
	command, environ []string
}

// newOrder fails for a policy that cannot be resolved, before any pane is made or stopped.
func (m *Manager) newOrder(request Request) (order, error) {
	plan, err := m.host.Resolve(request.Spec)
	if err != nil {
		return order{}, err
	}
	options := m.host.Options()
	o := order{
		Config: options.Config, Dir: options.Dir, Spec: request.Spec, LogLevel: options.Logger.GetLevel(),
		command: request.Command, environ: options.Environ,
		Record: record{
			Version: version, Wanted: plan.Backend, FlagBackend: request.Policy.Backend != "",
			Policies: plan.Policies, Dir: plan.Dir, Exchange: plan.Exchange,
		},
	}
	if o.Record.FlagBackend { // how the backend was named makes no other policy
		request.Policy.Backend = ""
		if plan, err = m.host.Resolve(request.Spec); err != nil {
			return order{}, err
		}
	}
	for _, fallback := range [][]string{plan.Command, Shell()} {
		if len(o.command) == 0 {
			o.command = fallback
		}
	}
	o.Record.PolicyDigest, o.Record.CommandDigest = plan.Digest, digest(o.command...)
	o.Record.ConfigDigest = configDigests{}.of(o.Config, o.Record)
	_, err = o.encode()
	return o, err
}

func (o order) encode() ([]string, error) {
	text, err := json.Marshal(o)
	if err != nil {
		return nil, err
	}
	// That is how JSON spells a byte that it cannot hold. A rule must not change on its way.
	if bytes.Contains(bytes.ReplaceAll(text, []byte(`\\`), nil), []byte(`\ufffd`)) {
		return nil, errors.New("a path or value of this session's policy is not UTF-8\n  rename it, or start from another directory")
	}
	fields := slices.Concat([]string{string(text), strconv.Itoa(len(o.command))}, o.command, o.environ)
	if slices.ContainsFunc(fields, func(field string) bool { return strings.Contains(field, "\x00") }) {
		return nil, errors.New("an argument or variable holds a NUL byte, which no program can be given")
	}
	return fields, nil
}

func decodeOrder(m wire.Message) (o order, err error) {
	if m.ID != version {
		return o, errors.New("the cordon binary is another version than the program that starts the session\n  restart that program, or point it at a matching binary")
	}
	if m.Kind != kindOrder || len(m.Files) != 1 || len(m.Text) < 2 || number(m.Text[1]) < 1 || number(m.Text[1]) > len(m.Text)-2 {
		return o, wire.ErrMalformed
	}
	end := 2 + number(m.Text[1])
	o.command, o.environ = m.Text[2:end], m.Text[end:]
	decoder := json.NewDecoder(strings.NewReader(m.Text[0]))
	decoder.UseNumber()             // a plugin's options keep their digits
	decoder.DisallowUnknownFields() // a rule that this binary does not know would go unenforced
	err = decoder.Decode(&o)
	return o, err
}

// place sends the order and waits for the outcome, passing the pane's log on meanwhile.
func (o order) place(pane *peer, requests *net.UnixListener, logger hclog.Logger) error {
	fields, err := o.encode()
	if err != nil {
		return err
	}
	listener, err := requests.File()
	if err != nil {
		return err
	}
	err = pane.send(kindOrder, listener, fields...)
	listener.Close()
	for err == nil {
		var answer wire.Message
		switch answer, err = pane.frames.Receive(); answer.Kind {
		case kindDone:
			return nil
		case kindFailed:
			return &startError{strings.Join(answer.Text, " "), int(answer.Value)}
		case kindLog:
			replay(logger, strings.Join(answer.Text, ""))
		}
	}
	return errPaneLost
}

func replay(logger hclog.Logger, line string) {
	var entry map[string]json.RawMessage
	_ = json.Unmarshal([]byte(line), &entry)
	text := func(key string) (value string) {
		if json.Unmarshal(entry[key], &value) != nil {
			value = string(entry[key])
		}
		return value
	}
	var pairs []any
	for _, key := range slices.Sorted(maps.Keys(entry)) {
		if !strings.HasPrefix(key, "@") {
			pairs = append(pairs, key, text(key))
		}
	}
	logger.Log(hclog.LevelFromString(text("@level")), text("@message"), pairs...)
}

// startError is a failure that happened in the pane.
type startError struct {
	message string
	status  int
}

func (e *startError) Error() string { return e.message }

// Unwrap lets core.ExitStatus tell a program that cannot be run.
func (e *startError) Unwrap() error {
	switch e.status {
	case core.StatusNotFound:
		return &core.ExecError{Err: fs.ErrNotExist}
	case core.StatusNotExecutable:
		return &core.ExecError{Err: fs.ErrPermission}
	}
	return nil
}

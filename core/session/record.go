package session

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/core/config"
)

// version is that of the record, of the marks in tmux and of the pane's protocol.
const version = 1

var errOtherVersion = errors.New("the session was started by another version of cordon\n  start it again with --replace")

// record is what a pane runs. The pane writes it when its command has started, and
// again when that has ended. It holds no value that a policy passes.
type record struct {
	Version int `json:"version"`
	// Wanted is the backend as it was asked for, which may be auto.
	Wanted   string   `json:"wanted"`
	Backend  string   `json:"backend"`
	Policies []string `json:"policies"`
	Dir      string   `json:"dir"`
	Exchange string   `json:"exchange"`
	// FlagBackend is set if the start itself named the backend, and not the config.
	FlagBackend   bool   `json:"flag_backend"`
	PolicyDigest  string `json:"policy_digest"`
	ConfigDigest  string `json:"config_digest"`
	CommandDigest string `json:"command_digest"`

	Started    time.Time `json:"started"`
	ExitStatus *int      `json:"exit_status"`
}

func (s slot) readRecord() (r record, err error) {
	text, err := os.ReadFile(s.path(recordFile))
	if err == nil && (json.Unmarshal(text, &r) != nil || r.Version != version) {
		return record{}, errOtherVersion
	}
	return r, err
}

func (s slot) writeRecord(r record) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if err := os.WriteFile(s.path(recordFile+".new"), text, 0o600); err != nil {
		return err
	}
	return os.Rename(s.path(recordFile+".new"), s.path(recordFile))
}

// difference says why the running session r is not the one that is wanted, or nothing.
func (r record) difference(wanted record, commandNamed bool) string {
	switch {
	case wanted.Wanted != r.Wanted && wanted.Wanted != r.Backend:
		return fmt.Sprintf("runs under the backend %s, not %s", r.Backend, wanted.Wanted)
	case !slices.Equal(wanted.Policies, r.Policies):
		return fmt.Sprintf("runs under the policy %s, not %s", strings.Join(r.Policies, ", "), strings.Join(wanted.Policies, ", "))
	case wanted.PolicyDigest != r.PolicyDigest:
		return fmt.Sprintf("runs under other rules: the policy %s or the flags have changed since", strings.Join(r.Policies, ", "))
	case wanted.Dir != r.Dir:
		return fmt.Sprintf("was started in %s, not %s", r.Dir, wanted.Dir)
	case commandNamed && wanted.CommandDigest != r.CommandDigest:
		return "runs another command"
	}
	return ""
}

// configDigests names what a config says for a record's policies. It reads no file and
// remembers its answers, so that a long list costs little.
type configDigests map[string]string

func (known configDigests) of(cfg config.Config, r record) string {
	question := fmt.Sprint(r.FlagBackend, r.Policies)
	if _, ok := known[question]; !ok {
		layers, _ := cfg.Layers(r.Policies, config.Policy{}) // with none, the digest differs
		parts := slices.Clone(cfg.Private)
		if !r.FlagBackend && layers.Last("backend", func(p config.Policy) string { return p.Backend }).Value == "" {
			parts = append(parts, strings.TrimSuffix(cfg.Backend, "auto"))
		}
		for _, layer := range layers {
			if parts = append(parts, layer.Name); !layer.Builtin {
				text, _ := json.Marshal(layer.Policy)
				parts = append(parts, string(text))
			}
		}
		known[question] = digest(parts...)
	}
	return known[question]
}

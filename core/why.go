package core

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/core/internal/stack"
	"github.com/cordon/cordon/sdk/policy"
)

// Explanation says what a sandbox could do with a path or a server, and why.
type Explanation struct {
	// Target is the question as it was asked.
	Target string `json:"target"`
	// Path is where the target leads, free of links. It is empty for a server.
	Path   string `json:"path,omitempty"`
	Absent bool   `json:"absent,omitempty"`
	// Read and Write are set for a path; for an absent one, to write is to create.
	// Connect is set for a server and for a unix socket.
	Read    *bool `json:"read,omitempty"`
	Write   *bool `json:"write,omitempty"`
	Connect *bool `json:"connect,omitempty"`

	Reason string `json:"reason"`
	// Rule is the one that decides, unless none applies.
	Rule *WrittenRule `json:"rule,omitempty"`
	// Changes has the smallest change for each refused operation that one can allow.
	Changes []Change `json:"changes,omitempty"`
	Notes   []string `json:"notes,omitempty"`
	// Backend is the one that a start would choose.
	Backend string `json:"backend,omitempty"`
}

// WrittenRule is a rule as it stands in a policy.
type WrittenRule struct {
	// Key is "grant", "own", "deny", "read_only", "private", "locked", "hosts" or "sockets".
	Key    string        `json:"key"`
	Value  string        `json:"value"`
	Origin config.Origin `json:"origin"`
}

// Why explains each target: a path, HOST:PORT or a URL. It starts no sandbox,
// resolves no host's name and creates nothing that lasts.
func (h *Host) Why(ctx context.Context, spec Spec, targets ...string) ([]Explanation, error) {
	v, err := h.newView(ctx, spec)
	if err != nil {
		return nil, err
	}
	explanations := make([]Explanation, len(targets))
	for i, target := range targets {
		if target == "" || strings.Contains(target, "\x00") {
			return nil, errors.New("that is not a path\n  name a path or HOST:PORT, as in: cordon why ~/.ssh")
		}
		e := &explanations[i]
		e.Target, e.Backend = target, v.backend
		if server, ok := v.server(target); !ok {
			v.explainPath(ctx, e)
		} else if err := v.explainServer(ctx, e, server); err != nil {
			return nil, err
		}
		if v.problem != "" {
			e.Notes = append(e.Notes, "this is the policy's answer, but the sandbox would not start: "+v.problem)
		}
	}
	return explanations, nil
}

// view is a policy as its backend would hold it.
type view struct {
	*launch
	host *Host
	// backend is empty, and problem says why, if none can hold the policy.
	backend, problem string
	features         policy.Features
	provided         []policy.Rule
	// rules lacks the policy's rules for absent paths that the backend does not hold.
	rules policy.Rules
}

func (h *Host) newView(ctx context.Context, spec Spec) (*view, error) {
	l, err := h.resolve(spec)
	if err != nil {
		return nil, err
	}
	v := &view{launch: l, host: h, rules: l.resolved.Policy.Paths}
	chosen, err := h.choose(ctx, l, false)
	if _, refused := errors.AsType[*stack.Refusal](err); refused || err != nil && h.backendName(l) == stack.Auto && ctx.Err() == nil {
		v.problem, _, _ = strings.Cut(err.Error(), "\n")
		return v, nil
	} else if err != nil {
		return nil, err
	}
	v.backend, v.features = chosen.Stack.Name, chosen.Stack.Features()
	notHeld := map[string]bool{}
	for _, gap := range chosen.NotHeld {
		notHeld[gap.Path] = true
	}
	v.rules = slices.DeleteFunc(slices.Clone(v.rules), func(r policy.Rule) bool { return r.Kind == policy.Absent && notHeld[r.Path] })
	v.provided = chosen.Provided
	return v, nil
}

// server returns HOST:PORT if that is what target means.
func (v *view) server(target string) (string, bool) {
	if address, err := url.Parse(target); err == nil && address.Host != "" && address.Scheme != "" {
		usual := map[string]string{"http": "80", "https": "443", "ssh": "22"}[address.Scheme]
		return net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), usual)), true
	}
	_, err := os.Lstat(v.absolute(target))
	return target, err != nil && strings.Contains(target, ":") && !strings.Contains(target, "/")
}

// absolute reads a path as a shell does. The words of a policy, such as "cwd",
// are plain names here.
func (v *view) absolute(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return v.place.Home + path[1:]
	} else if strings.HasPrefix(path, "/") {
		return path
	}
	return v.place.Dir + "/" + path
}

func (v *view) explainServer(ctx context.Context, e *Explanation, server string) error {
	verdict, err := v.network.why(server)
	if err != nil {
		return err
	}
	if e.Connect, e.Reason = &verdict.Allowed, verdict.Reason; v.backend == stack.None {
		e.Connect, e.Reason = new(true), unconfined
		return nil
	}
	if verdict.Rule != nil {
		if e.Rule = (&WrittenRule{"hosts", verdict.Rule.Entry, verdict.Rule.Origin}); v.network.plan.Unfiltered != nil {
			e.Rule = &WrittenRule{"network", "host", verdict.Rule.Origin}
		}
	}
	if verdict.Allowed {
		return nil
	}
	if host, _, _ := net.SplitHostPort(server); host == "localhost" || net.ParseIP(host).IsLoopback() {
		e.Notes = append(e.Notes, "this is about the host's server; one that the sandbox starts itself needs no rule")
	}
	v.offer(ctx, e, []Change{{Allows: "connect", Flag: "--allow-host", Value: verdict.Allow}}, func(changed *view) bool {
		verdict, _ := changed.network.why(server)
		return verdict.Allowed
	})
	return nil
}

const unconfined = "backend none confines nothing"

package core

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/core/internal/resolve"
	"github.com/cordon/cordon/core/internal/rundir"
	"github.com/cordon/cordon/core/internal/stack"
	"github.com/cordon/cordon/sdk/policy"
)

// Spec asks for a sandbox. The zero value is the workspace policy for the default user.
type Spec struct {
	// User is an id, not an account. Naming one hides other processes from the
	// sandbox, and starts its commands in the user's HOME.
	User string
	// Policies are applied in order, after base. With none, it is workspace for the
	// default user; for a named one, what the profile last used, else the config's
	// default_policy.
	Policies []string
	// Policy is applied last, as flags are.
	Policy config.Policy
	// Dir is where commands start, and what "cwd" stands for.
	Dir string
	// Trace has every refused file access recorded, at a cost in speed.
	Trace bool
	// Inputs are open files that commands will be given. Those that are readable
	// can then be opened again as /dev/stdin or /dev/fd/N, by any command.
	Inputs []*os.File `json:"-"`
}

// launch is one start on its way from a Spec to a Sandbox.
type launch struct {
	id       string
	spec     Spec
	layers   config.Layers
	place    resolve.Place
	temp     string
	profile  *userProfile
	resolved *resolve.Resolved
	network  *network
	limits   *limits
	early    *earlyLauncher
}

// Start returns a sandbox whose confinement has been proved, or an error and no
// process. The context bounds only the start.
func (h *Host) Start(ctx context.Context, spec Spec) (_ *Sandbox, err error) {
	l, err := h.newLaunch(spec)
	if err != nil {
		return nil, err
	}
	l.early = h.startEarly(l)
	defer l.early.discard()
	if err := h.resolvePolicy(l); err != nil {
		return nil, err
	}
	dir, err := h.beginStart()
	if err != nil {
		return nil, err
	}
	defer h.starting.Done()
	s := newSandbox(h, l)
	l.network.live = true
	defer func() {
		if err != nil {
			s.release()
		}
	}()
	if err := h.makePlaces(l); err != nil {
		return nil, err
	}
	if err := s.journal.open(s); err != nil {
		return nil, err
	}
	if err := s.confine(ctx, dir); err != nil {
		return nil, err
	}
	if s.env, err = l.network.serve(ctx, s); err != nil {
		return nil, err
	}
	s.recordStart()
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.sandboxes[s] = struct{}{}
	return s, nil
}

func (h *Host) beginStart() (*rundir.Dir, error) {
	dir, err := h.openRunDir()
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.closed {
		return nil, ErrClosed
	}
	if err == nil {
		h.starting.Add(1)
	}
	return dir, err
}

// resolve works out the policy without changing anything.
func (h *Host) resolve(spec Spec) (*launch, error) {
	l, err := h.newLaunch(spec)
	if err != nil {
		return nil, err
	}
	return l, h.resolvePolicy(l)
}

// newLaunch finds the profile and the policies as they are written.
func (h *Host) newLaunch(spec Spec) (l *launch, err error) {
	l = &launch{spec: spec, id: strings.ToLower(rand.Text()[:10])}
	l.temp = filepath.Join(h.places.ownRuntime, l.id)
	if l.profile, err = h.findProfile(spec); err != nil {
		return nil, err
	}
	l.layers, err = h.options.Config.Layers(l.profile.policies, spec.Policy)
	return l, err
}

func (h *Host) resolvePolicy(l *launch) (err error) {
	spec := l.spec
	l.place = resolve.Place{User: l.profile.user, Profile: l.profile.path, Home: h.places.home, Dir: h.options.Dir}
	if spec.Dir != "" {
		if l.place.Dir, err = l.place.Path(config.Item{Value: spec.Dir, Origin: config.Origin{File: "-C"}}); err != nil {
			return err
		}
	}
	hostEntries, err := h.hostEntries(l)
	if err != nil {
		return err
	}
	profileEntries, err := l.profile.entries(l)
	if err != nil {
		return err
	}
	temp := resolve.Fixed(resolve.Own, policy.Write, l.temp, "built-in: the temporary directory")
	temp.Make = true
	if l.resolved, err = resolve.Resolve(resolve.Input{
		Layers: l.layers, Place: l.place, Named: spec.User != "", DirChosen: spec.Dir != "", Unconfined: h.backendName(l) == stack.None,
		Interpreters: l.profile.contents.interpreters,
		Environ:      h.options.Environ, Temp: l.temp, Entries: slices.Concat(hostEntries, profileEntries, []resolve.Entry{temp}),
	}); err != nil {
		return err
	}
	if l.network, err = h.parseNetwork(l); err != nil {
		return err
	}
	l.limits, err = h.parseLimits(l)
	return err
}

// makePlaces creates the profile and the other directories that are made on first use.
func (h *Host) makePlaces(l *launch) error {
	if err := l.profile.ensure(l); err != nil {
		return err
	}
	for _, dir := range l.resolved.Make {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return fmt.Errorf("cannot make %s: %w\n  choose a place where this account can write", dir, err)
		}
	}
	for path, content := range l.resolved.Files {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// confine chooses the backend and starts the guest under it. The choice rests on
// quick descriptions; only if that launch fails are the backends tried in earnest,
// which gives either the remedy or, for auto, the next backend.
func (s *Sandbox) confine(ctx context.Context, dir *rundir.Dir) error {
	chosen, err := s.host.choose(ctx, s.launch, true)
	if err != nil {
		return err
	}
	failure := s.boot(ctx, chosen, dir)
	if _, didNotStart := errors.AsType[*launchError](failure); !didNotStart || ctx.Err() != nil {
		return failure
	}
	checked, err := s.host.choose(ctx, s.launch, false)
	if err != nil || checked.Stack.Name == chosen.Stack.Name {
		return cmp.Or(err, failure)
	}
	return s.boot(ctx, checked, dir)
}

func (h *Host) backendName(l *launch) string {
	named := l.layers.Last("backend", func(p config.Policy) string { return p.Backend }).Value
	return cmp.Or(named, h.options.Config.Backend, stack.Auto)
}

func (h *Host) choose(ctx context.Context, l *launch, quick bool) (stack.Launch, error) {
	return h.backends.Choose(ctx, stack.Job{
		Backend: h.backendName(l), Policy: withInputs(l.resolved.Policy, l.spec.Inputs), Adapt: l.network.adapt, Trace: l.spec.Trace, Quick: quick,
		Source: func(path string) config.Item { return l.resolved.Source(path).Item },
	})
}

// digest names the policy as it was written. It does not change with the files
// that happen to exist.
func (l *launch) digest() string {
	hash := sha256.New()
	encoder := json.NewEncoder(hash)
	for _, layer := range l.layers {
		fmt.Fprintf(hash, "%q", layer.Name)
		if !layer.Builtin {
			_ = encoder.Encode(layer.Policy)
		}
	}
	for _, entry := range l.resolved.Entries {
		if !entry.Builtin && !entry.Matched || entry.Value == "cwd" {
			fmt.Fprintf(hash, "%s %q", entry.Mode, entry.Path)
		}
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}

package core

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/core/internal/profile"
	"github.com/cordon/cordon/core/internal/resolve"
	"github.com/cordon/cordon/sdk/policy"
)

// userProfile is the part of a launch that concerns the user's HOME.
type userProfile struct {
	host       *Host
	user, path string
	// policies are the names that this launch applies.
	policies []string

	places   knownPlaces
	root     profileRoot
	stored   profile.Profile
	record   profile.Record
	contents profileContents
	// guards are the paths in the home that are read-only inside.
	guards []string
	// idle is set if no sandbox follows ensure.
	idle bool
	live *profile.Lock
}

const (
	homeOrigin  = "built-in: the user's profile"
	guardOrigin = "built-in: managed by cordon"
)

// CanonicalUser returns the one spelling of a user's id, or says why it is none.
// The empty id is the default user.
func CanonicalUser(id string) (string, error) { return profile.ParseID(cmp.Or(id, "default")) }

// RuntimeDir returns the private directory for this account's sockets, which no
// sandbox can reach. It may not exist yet.
func (h *Host) RuntimeDir() string { return h.places.runtime }

// findProfile changes nothing.
func (h *Host) findProfile(spec Spec) (p *userProfile, err error) {
	p = &userProfile{host: h}
	if p.user, err = CanonicalUser(spec.User); err != nil {
		return nil, err
	}
	if p.places, err = h.knownPlaces(); err != nil {
		return nil, err
	}
	if p.root, err = h.chooseRoot(p.places); err != nil {
		return nil, err
	}
	if err := p.root.Check(); err != nil {
		return nil, err
	}
	p.stored = p.root.Profile(p.user)
	p.path = p.stored.Path
	if err := p.stored.Check(); err != nil {
		return nil, err
	}
	if p.record, err = p.stored.Record(); err != nil {
		return nil, err
	}
	return p, p.choosePolicies(spec)
}

// choosePolicies also settles what the profile is to remember: the policies that
// are named, unless they only add tools to the usual ones for this once.
func (p *userProfile) choosePolicies(spec Spec) error {
	cfg := p.host.options.Config
	if spec.User == "" {
		p.policies = config.WithDefault(spec.Policies, []string{"workspace"})
		return nil
	}
	usual := []string{cmp.Or(cfg.DefaultPolicy, "base")}
	if slices.ContainsFunc(spec.Policies, p.standsAlone) {
		p.contents.Policies = spec.Policies
	} else if len(p.record.Policies) > 0 {
		usual = config.WithDefault(p.record.Policies, usual)
		for _, name := range usual {
			if _, defined := cfg.Policies[name]; !defined && !slices.Contains(cfg.PolicyNames(), name) {
				return fmt.Errorf("user %s last used the policy %q, which this config lacks\n  name the config that has it with --config, or another policy with -p", p.user, name)
			}
		}
	}
	p.policies = config.WithDefault(spec.Policies, usual)
	return nil
}

func (p *userProfile) standsAlone(name string) bool {
	if !config.IsAddOn(name) {
		return true
	}
	layers, _ := config.Config{}.Layers([]string{name}, config.Policy{})
	return slices.ContainsFunc(layers, func(layer config.Layer) bool { return len(layer.Command) > 0 })
}

// entries are the rules that the profile adds to the policy. It changes nothing.
func (p *userProfile) entries(l *launch) ([]resolve.Entry, error) {
	entries, err := p.gather(l)
	if err != nil {
		return nil, err
	}
	own := func(access policy.Access, path, what string) {
		entry := resolve.Fixed(resolve.Own, access, path, what)
		entry.Make = true
		entries = append(entries, entry)
	}
	entries = append(entries, resolve.Fixed(resolve.Private, policy.Closed, p.root.Path, "built-in: the profile root"))
	for _, place := range p.places.present() {
		entries = append(entries, resolve.Fixed(resolve.Private, policy.Closed, place.Path, "built-in: a "+string(place.Kind)+" of this account"))
	}
	own(policy.Write, p.path, homeOrigin)
	if len(p.contents.Kit) > 0 {
		own(policy.Read, p.stored.KitPath(p.contents.Kit), guardOrigin)
	}
	// What another policy put there stays for as long as its sandbox is live.
	p.guards = guardsOf(slices.Concat(p.contents.Managed, p.record.Managed))
	for _, guard := range p.guards {
		entries = append(entries, resolve.Fixed(resolve.ReadOnly, policy.Read, filepath.Join(p.path, guard), guardOrigin))
	}
	return entries, nil
}

func guardsOf(managed []profile.Entry) []string {
	guards := make([]string, len(managed))
	for i, entry := range managed {
		guards[i] = entry.Guard()
	}
	slices.Sort(guards)
	return slices.Compact(guards)
}

// ensure makes the profile, after the policy has been resolved and before the start.
func (p *userProfile) ensure(l *launch) error {
	if err := p.contents.checkVariables(l); err != nil {
		return err
	}
	if err := p.host.useRoot(p.root, p.places); err != nil {
		return err
	}
	done, err := p.stored.Ensure(p.contents.Contents, !p.idle)
	for _, name := range done.Displaced {
		p.host.options.Logger.Warn("moved a file of the user's out of the way of a managed one", "to", Escape(filepath.Join(p.path, name)))
	}
	if _, fromSystem := errors.AsType[syscall.Errno](err); fromSystem {
		return fmt.Errorf("cannot prepare the profile of %s: %w\n  see that this account can write in %s, and that there is room", p.user, err, p.root.Path)
	} else if err != nil {
		return err
	}
	p.live, p.record = done.Live, done.Record
	if !p.idle && !p.guardsHold(l) {
		// The rules were worked out before the entries were in place.
		again, err := p.host.resolve(p.pinned(l.spec))
		if err != nil {
			return err
		}
		if now := again.profile; !now.guardsHold(again) || now.stored.KitPath(now.contents.Kit) != p.stored.KitPath(p.contents.Kit) {
			return fmt.Errorf("the profile %s changed while the sandbox was starting\n  start it again", p.path)
		}
		l.temp, l.resolved = again.temp, again.resolved
	}
	l.resolved.Env = p.withKit(l.resolved.Env)
	return nil
}

// pinned is spec with the policies that this launch applies, whatever the record
// says by now.
func (p *userProfile) pinned(spec Spec) Spec {
	spec.Policies = p.policies
	return spec
}

// guardsHold reports whether the resolved rules fit the managed entries as they are.
func (p *userProfile) guardsHold(l *launch) bool {
	if !slices.Equal(p.guards, guardsOf(p.record.Managed)) {
		return false
	}
	if len(p.guards) == 0 {
		return true
	}
	home := resolve.Real(p.path)
	return !slices.ContainsFunc(guardsOf(p.contents.Managed), func(guard string) bool {
		i := slices.IndexFunc(l.resolved.Entries, func(e resolve.Entry) bool { return e.Value == filepath.Join(p.path, guard) })
		if i < 0 {
			return false // a grant of that very path has opened it
		}
		entry, kind := l.resolved.Entries[i], policy.Directory
		if guard == mcpFile {
			kind = policy.File
		}
		return entry.Path != filepath.Join(home, guard) || entry.Kind != kind
	})
}

// release runs when the sandbox has ended, or has failed to start.
func (p *userProfile) release() { p.live.Release() }

package core

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/core/internal/profile"
	"github.com/cordon/cordon/core/internal/resolve"
	"github.com/cordon/cordon/sdk/policy"
)

// userProfile is the part of a launch that concerns the user's HOME.
type userProfile struct {
	user, root, path string
	// policies are the names that this launch applies.
	policies []string
}

// CanonicalUser returns the one spelling of a user's id, or says why it is none.
// The empty id is the default user.
func CanonicalUser(id string) (string, error) { return profile.ParseID(cmp.Or(id, "default")) }

// RuntimeDir returns the private directory for this account's sockets, which no
// sandbox can reach. It may not exist yet.
func (h *Host) RuntimeDir() string { return h.places.runtime }

// ProfileRoot returns the directory that holds the users' homes.
func (h *Host) ProfileRoot() (string, error) {
	cfg := h.options.Config
	item := cfg.Items("profile_root", cmp.Or(cfg.ProfileRoot, filepath.Join(h.places.state, "profiles")))[0]
	if named := h.getenv("CORDON_PROFILE_ROOT"); named != "" {
		item.Value, item.Dir = named, ""
	}
	return h.path(item)
}

// findProfile changes nothing.
func (h *Host) findProfile(spec Spec) (p *userProfile, err error) {
	p = &userProfile{policies: spec.Policies}
	if p.user, err = CanonicalUser(spec.User); err != nil {
		return nil, err
	}
	if p.root, err = h.ProfileRoot(); err != nil {
		return nil, err
	}
	p.path = filepath.Join(p.root, p.user)
	defaults := []string{"workspace"}
	if spec.User != "" {
		defaults = []string{cmp.Or(h.options.Config.DefaultPolicy, "base")}
	}
	p.policies = config.WithDefault(spec.Policies, defaults)
	return p, nil
}

// entries are the rules that the profile adds to the policy. It changes nothing.
func (p *userProfile) entries(*launch) ([]resolve.Entry, error) {
	home := resolve.Fixed(resolve.Own, policy.Write, p.path, "built-in: the user's profile")
	home.Make = true
	return []resolve.Entry{resolve.Fixed(resolve.Private, policy.Closed, p.root, "built-in: the profile root"), home}, nil
}

// ensure makes the profile, after the policy has been resolved and before the start.
func (p *userProfile) ensure(*launch) error { return os.MkdirAll(p.path, 0o700) }

// release runs when the sandbox has ended, or has failed to start.
func (*userProfile) release() {}

package core

import (
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/core/internal/profile"
	"github.com/cordon/cordon/core/internal/rundir/janitor"
)

// Errors of RemoveProfile.
var (
	ErrNoProfile   = profile.ErrNone
	ErrProfileLive = profile.ErrLive
)

// Profile describes a user's HOME.
type Profile struct {
	User string `json:"user"`
	Path string `json:"path"`
	// Policies are the ones that a start applies if it names none. A profile that
	// was never given any has none.
	Policies []string `json:"policies"`
	// Skills are the sources of the linked skills.
	Skills []string `json:"skills"`
	// Live is set while a sandbox of the user runs.
	Live bool `json:"live"`
}

// EnsureProfile does to a profile what Start does, and starts nothing.
func (h *Host) EnsureProfile(spec Spec) (Profile, error) {
	l, err := h.resolve(spec)
	if err != nil {
		return Profile{}, err
	}
	l.profile.idle = true
	if err := l.profile.ensure(l); err != nil {
		return Profile{}, err
	}
	return describeProfile(l.profile.stored)
}

// Profiles lists the profiles in the order of their ids.
func (h *Host) Profiles() ([]Profile, error) {
	root, err := h.findRoot()
	if err != nil {
		return nil, err
	}
	stored, err := root.List()
	if err != nil {
		return nil, err
	}
	profiles := make([]Profile, len(stored))
	for i, p := range stored {
		if profiles[i], err = describeProfile(p); err != nil {
			return nil, err
		}
	}
	return profiles, nil
}

func describeProfile(p profile.Profile) (Profile, error) {
	record, err := p.Record()
	if err != nil {
		return Profile{}, err
	}
	described := Profile{User: p.User, Path: p.Path, Policies: append([]string{}, record.Policies...), Skills: []string{}}
	for _, entry := range record.Managed {
		if entry.Link != "" && !slices.Contains(described.Skills, entry.Link) {
			described.Skills = append(described.Skills, entry.Link)
		}
	}
	described.Live, err = p.Live()
	return described, err
}

// RemoveProfile deletes a user's HOME with all in it. The user's log, and the
// directories of own and exchange, stay. The id may not be empty.
func (h *Host) RemoveProfile(user string) error {
	id, err := profile.ParseID(user)
	if err != nil {
		return err
	}
	root, err := h.findRoot()
	if err != nil {
		return err
	}
	if err := root.Check(); err != nil {
		return err
	}
	switch err := root.Profile(id).Remove(); {
	case errors.Is(err, ErrNoProfile):
		return fmt.Errorf("cannot remove %s from %s: %w\n  see: cordon profile ls", id, root.Path, err)
	case errors.Is(err, ErrProfileLive):
		return fmt.Errorf("cannot remove %s: %w\n  end it first, as with: cordon session stop --user %[1]s", id, err)
	default:
		return err
	}
}

// WithScratchProfile calls use with a host and a spec that give the user the same
// policy in an empty profile, which is removed afterwards.
func (h *Host) WithScratchProfile(spec Spec, use func(*Host, Spec) error) error {
	p, err := h.findProfile(spec)
	if err != nil {
		return err
	}
	if err := h.useRoot(p.root, p.places); err != nil {
		return err
	}
	// Beside the real profiles, programs can be run just as in those.
	root := filepath.Join(p.root.Path, ".scratch-"+strings.ToLower(rand.Text()[:10]))
	options := h.options
	options.Environ = append(slices.Clone(options.Environ), "CORDON_PROFILE_ROOT="+root)
	scratch, err := Open(options)
	if err != nil {
		return err
	}
	return errors.Join(use(scratch, p.pinned(spec)), scratch.Close(), janitor.Remove(root))
}

// Equipment is what a policy puts in a profile.
type Equipment struct {
	// Skills are the paths of the links in the profile.
	Skills []string
	// RequiredTools are those that the MCP servers must offer. The servers' file is
	// named by $CORDON_MCP_FILE inside.
	RequiredTools []string
}

// Equipment returns what the policy put in the sandbox's profile. It is zero for a
// sandbox from Join.
func (s *Sandbox) Equipment() (e Equipment) {
	if s.launch == nil {
		return e
	}
	p := s.launch.profile
	for _, entry := range p.contents.Managed {
		if entry.Link != "" {
			e.Skills = append(e.Skills, filepath.Join(p.path, entry.Path))
		}
	}
	e.RequiredTools = slices.Clone(p.contents.tools)
	return e
}

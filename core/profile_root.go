package core

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/core/internal/profile"
	"github.com/cordon/cordon/core/internal/resolve"
	"github.com/cordon/cordon/core/internal/rundir"
	"github.com/cordon/cordon/sdk/policy"
)

// systemRoot is a variable for the sake of tests.
var systemRoot = "/var/lib/cordon/profiles"

// profileRoot is a root and how it was chosen.
type profileRoot struct {
	profile.Root
	kind   profile.PlaceKind
	reason string
}

// ProfileRoot returns the directory that holds the users' homes.
func (h *Host) ProfileRoot() (string, error) {
	root, err := h.findRoot()
	return root.Path, err
}

func (h *Host) findRoot() (profileRoot, error) {
	known, err := h.knownPlaces()
	if err != nil {
		return profileRoot{}, err
	}
	return h.chooseRoot(known)
}

func (h *Host) chooseRoot(known knownPlaces) (root profileRoot, err error) {
	cfg, inState := h.options.Config, filepath.Join(h.places.state, "profiles")
	root.kind = profile.ProfileRoot
	switch named := h.getenv("CORDON_PROFILE_ROOT"); {
	case named != "":
		root.reason = "CORDON_PROFILE_ROOT"
		root.Path, err = h.path(config.Item{Value: named, Origin: config.Origin{File: root.reason}})
	case cfg.ProfileRoot != "":
		root.reason = "profile_root in the config"
		root.Path, err = h.path(cfg.Items("profile_root", cfg.ProfileRoot)[0])
	default:
		root.kind = profile.DefaultRoot
		root.Path, root.reason = defaultRoot(inState, known[h.places.state])
	}
	root.Reserved = root.Path == inState || root.Path == systemRoot
	if err != nil || root.Reserved {
		return root, err
	}
	if problem := h.unfitForProfiles(root.Path); problem != "" {
		err = fmt.Errorf("the profile root %s (%s) %s\n  name a directory that is for profiles alone, such as %s",
			root.Path, root.reason, problem, filepath.Join(h.places.home, "profiles"))
	}
	return root, err
}

func (h *Host) unfitForProfiles(dir string) string {
	if policy.Contains(resolve.Real(dir), resolve.Real(h.places.home)) {
		return "holds this account's own home"
	}
	for _, file := range config.Places(h.getenv) {
		if policy.Contains(filepath.Dir(file), dir) {
			return "lies where the config is looked for, and no sandbox may write there"
		}
	}
	return ""
}

// defaultRoot stays with a root that has profiles, whatever has become usable since.
func defaultRoot(inState string, known []profile.Place) (path, reason string) {
	before := profile.Place{Path: systemRoot, Kind: profile.DefaultRoot}
	switch {
	case slices.Contains(known, before) && !before.Gone():
		return systemRoot, "the default, as before"
	case hasProfiles(inState):
		return inState, "the default, as before"
	case profile.Usable(systemRoot):
		return systemRoot, "the default, since it belongs to this account"
	}
	return inState, "the default, since this account has no " + systemRoot
}

func hasProfiles(root string) bool {
	dir, err := os.Open(root)
	if err != nil {
		return false
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(16) // Cordon's own start with a dot
	return slices.ContainsFunc(names, func(name string) bool { return name[0] != '.' })
}

// knownPlaces holds the registries that a host reads, by directory.
type knownPlaces map[string][]profile.Place

func (h *Host) usualState() string { return filepath.Join(h.places.home, ".local/state/cordon") }

// knownPlaces also reads what processes with another XDG_STATE_HOME have recorded:
// they leave a copy in the runtime directory, on which they all agree.
func (h *Host) knownPlaces() (knownPlaces, error) {
	known := knownPlaces{}
	for _, dir := range []string{h.places.state, h.usualState(), h.places.runtime} {
		if _, read := known[dir]; read {
			continue
		}
		registry, err := profile.ReadRegistry(dir)
		if err != nil && (dir == h.places.state || !os.IsPermission(err)) {
			return nil, err
		}
		known[dir] = registry.Places
	}
	return known, nil
}

// present lists the places that exist. Which root is a default is left out, since
// that holds only for one state directory.
func (k knownPlaces) present() []profile.Place {
	var places []profile.Place
	for _, dir := range slices.Sorted(maps.Keys(k)) {
		for _, place := range k[dir] {
			if place.Kind == profile.DefaultRoot {
				place.Kind = profile.ProfileRoot
			}
			if !slices.Contains(places, place) && !place.Gone() {
				places = append(places, place)
			}
		}
	}
	return places
}

// useRoot sets the root up and records it, before any profile is made in it.
func (h *Host) useRoot(root profileRoot, known knownPlaces) error {
	if err := root.Create(); err != nil {
		return err
	}
	h.rootLogged.Do(func() { h.options.Logger.Info("profile root", "path", root.Path, "from", root.reason) })
	used, err := h.unusualPlaces(root)
	if err != nil {
		return err
	}
	// What the other registries know is kept, since the runtime directory does not last.
	used = append(used, known.present()...)
	registries := []string{h.places.state}
	if h.places.state != h.usualState() {
		registries = append(registries, h.places.runtime)
	}
	for _, dir := range registries {
		listed := known[dir]
		isNew := func(place profile.Place) bool { return !slices.Contains(listed, place) && !place.Gone() }
		if !slices.ContainsFunc(used, isNew) && !slices.ContainsFunc(listed, profile.Place.Gone) {
			continue
		}
		if dir == h.places.runtime {
			err = rundir.Private(dir)
		}
		if err == nil {
			err = profile.Register(dir, used)
		}
		if err != nil {
			return fmt.Errorf("cannot record which places are private: %w\n  make %s writable for this account", err, dir)
		}
	}
	return nil
}

// unusualPlaces are those that a host with other settings would not close.
func (h *Host) unusualPlaces(root profileRoot) ([]profile.Place, error) {
	var places []profile.Place
	add := func(kind profile.PlaceKind, path string) {
		if !policy.Contains(h.usualState(), path) && !policy.Contains(inTmp("cordon"), path) {
			places = append(places, profile.Place{Path: path, Kind: kind})
		}
	}
	add(root.kind, root.Path)
	add(profile.StateDir, h.places.state)
	add(profile.RuntimeDir, h.places.runtime)
	if dir := h.getenv("TMUX_TMPDIR"); filepath.IsAbs(dir) {
		add(profile.TmuxSocket, filepath.Join(dir, filepath.Base(inTmp("tmux"))))
	}
	if cfg := h.options.Config; cfg.Tmux.Socket != "" {
		socket, err := h.path(cfg.Items("tmux.socket", cfg.Tmux.Socket)[0])
		if err != nil {
			return nil, err
		}
		add(profile.TmuxSocket, socket)
	}
	return places, nil
}

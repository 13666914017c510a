package profile

import (
	"os"
	"path/filepath"
	"slices"
)

const registryFile = "places.json"

// Registry lists the places that an account has used, so that each stays private
// to sandboxes that start under another config.
type Registry struct {
	Version int     `json:"version"`
	Places  []Place `json:"places"`
}

// Place is an entry of a Registry.
type Place struct {
	Path string    `json:"path"`
	Kind PlaceKind `json:"kind"`
}

// PlaceKind says what a Place is for.
type PlaceKind string

// The kinds of place.
const (
	ProfileRoot PlaceKind = "profile root"
	// DefaultRoot is a profile root that was chosen with none named.
	DefaultRoot PlaceKind = "default profile root"
	StateDir    PlaceKind = "state directory"
	RuntimeDir  PlaceKind = "runtime directory"
	TmuxSocket  PlaceKind = "tmux socket"
)

// Gone reports whether nothing is left there to keep private.
func (p Place) Gone() bool {
	if p.Kind == ProfileRoot || p.Kind == DefaultRoot {
		return !InUse(p.Path)
	}
	return !exists(p.Path)
}

// ReadRegistry reads the registry in dir, if there is one.
func ReadRegistry(dir string) (r Registry, err error) {
	err = readVersioned(filepath.Join(dir, registryFile), &r, &r.Version)
	return r, err
}

// Register adds places to the registry in dir, and forgets those that are gone.
func Register(dir string, places []Place) error {
	lock, err := lockDir(dir, func() error { return os.MkdirAll(dir, 0o700) })
	if err != nil {
		return err
	}
	defer lock.Release()
	old, err := ReadRegistry(dir)
	if err != nil {
		return err
	}
	var kept []Place
	for _, place := range slices.Concat(old.Places, places) {
		if !slices.Contains(kept, place) && !place.Gone() {
			kept = append(kept, place)
		}
	}
	if slices.Equal(kept, old.Places) {
		return nil
	}
	return writeJSON(filepath.Join(dir, registryFile), Registry{formatVersion, kept})
}

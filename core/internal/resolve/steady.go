package resolve

import "github.com/cordon/cordon/core/config"

// Steady refuses a path that the host will read while the sandbox runs, if the
// sandbox could point it at another file.
func (r *Resolved) Steady(item config.Item, path string) error {
	found := newTree().find(path)
	return new(resolver).refusePlantedLink(Entry{Item: item, Path: found.path, links: found.links}, r.Policy.Paths)
}

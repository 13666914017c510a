package core

import "slices"

// PluginDirs returns the absolute paths at which external backends are looked for.
func (h *Host) PluginDirs() []string { return slices.Clone(h.places.pluginDirs) }

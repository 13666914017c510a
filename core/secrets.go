package core

import (
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/core/internal/resolve"
	"github.com/cordon/cordon/sdk/policy"
)

// secretEntries closes the from_file and the mcp source of every policy and every
// user, whichever is being launched: a grant must not open another's key.
func (h *Host) secretEntries(l *launch) (entries []resolve.Entry) {
	cfg, hasCredentials := h.options.Config, false
	add := func(item config.Item) {
		item.Builtin = true
		path, err := l.place.Path(item)
		if err != nil {
			return // it is not set, or is refused when its own policy is used
		}
		entries = append(entries, resolve.Entry{Item: item, Mode: resolve.Private, Path: path})
		if strings.Contains(item.Value, "{user}") {
			item.Value = strings.ReplaceAll(item.Value, "{user}", "*")
			entries = append(entries, resolve.Entry{Item: item, Mode: resolve.Private})
		}
	}
	addAll := func(p config.Policy, item func(key, value string) config.Item) {
		add(item("mcp", p.MCP))
		for i, credential := range p.Credentials {
			hasCredentials = true
			add(item("credentials."+strconv.Itoa(i)+".from_file", credential.FromFile))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Policies)) {
		addAll(cfg.Policies[name], func(key, value string) config.Item { return cfg.Items("policy."+name+"."+key, value)[0] })
	}
	addAll(l.spec.Policy, config.Layer{}.Item)
	// Whoever can write this file chooses which servers may receive the secrets.
	if trusted, err := filepath.Abs(h.getenv("SSL_CERT_FILE")); hasCredentials && err == nil && h.getenv("SSL_CERT_FILE") != "" {
		entries = append(entries, resolve.Fixed(resolve.Locked, policy.Closed, trusted, "built-in: SSL_CERT_FILE"))
	}
	return entries
}

// Package config is Cordon's configuration: the same values whether they come
// from a TOML file or from Go. It checks their form, and knows nothing of the
// files that they name.
package config

// Config is the whole configuration. The zero value is the default one.
type Config struct {
	// Backend is "auto", "none", a backend's name, or names joined by "+",
	// outermost first.
	Backend string `toml:"backend"`
	// ProfileRoot holds the users' homes. CORDON_PROFILE_ROOT overrides it.
	ProfileRoot string `toml:"profile_root"`
	// PluginDirs are searched for cordon-plugin-NAME.
	PluginDirs []string `toml:"plugin_dirs"`
	// Private lists directories that no grant opens.
	Private []string `toml:"private"`
	// DefaultPolicy serves a named user whose profile has used none yet.
	DefaultPolicy string            `toml:"default_policy"`
	Tmux          Tmux              `toml:"tmux"`
	Plugins       map[string]Plugin `toml:"plugin"`
	Policies      map[string]Policy `toml:"policy"`

	// Source is set by Load.
	Source Source `toml:"-"`
}

// Tmux says where sessions live.
type Tmux struct {
	// Prefix starts every session's name. The default is "cordon-".
	Prefix string `toml:"prefix"`
	// Socket is the server's. The default is the account's usual server.
	Socket string `toml:"socket"`
}

// Plugin holds the settings of one backend.
type Plugin struct {
	// SHA256 pins an external plugin's executable, in hexadecimal.
	SHA256 string `toml:"sha256"`
	// Options are handed to the plugin, which validates them.
	Options map[string]any `toml:"options"`
}

// Policy is a set of rules. Across Extends, lists append, tables merge, and
// scalars and Command replace.
//
// A path may start with "~", "home" or "cwd", and may hold {user} and {profile}.
// A relative one starts at the config file, or else at the working directory.
type Policy struct {
	Extends []string `toml:"extends"`
	Backend string   `toml:"backend"`
	// Command runs when none is given.
	Command []string `toml:"command"`

	// Grants are "PATH:ro" or "PATH:rw".
	Grants []string `toml:"grants"`
	// Deny closes paths or globs beneath a grant. A deeper grant opens them again.
	Deny []string `toml:"deny"`
	// ReadOnly takes writing away from paths beneath a grant, and grants nothing.
	ReadOnly []string `toml:"read_only"`
	// Private closes directories against every grant.
	Private []string `toml:"private"`
	// Own opens "PATH" or "PATH:ro" inside a private directory.
	Own []string `toml:"own"`
	// Exchange is a writable directory for passing files to the host.
	Exchange string `toml:"exchange"`

	// Env passes "NAME" on from the caller, or sets "NAME=VALUE".
	Env []string `toml:"env"`
	// HomeDir says what HOME is: "profile" or "real". It grants nothing.
	HomeDir string `toml:"home_dir"`
	// HideProcesses is on by default for a named user.
	HideProcesses *bool `toml:"hide_processes"`

	// Hosts may be reached through the proxy: "NAME", "*.NAME", an address or "*",
	// each with an optional ":PORT".
	Hosts []string `toml:"hosts"`
	// Network is "host" for unfiltered IP, or "off".
	Network string `toml:"network"`
	// Forward leads a loopback port inside to one server: "[LOCAL:]HOST:PORT".
	Forward []string `toml:"forward"`
	// Publish offers a port inside on the host's loopback: "[HOST_PORT:]PORT".
	Publish []string `toml:"publish"`
	// Sockets are unix sockets of the host that may be connected to.
	Sockets     []string     `toml:"sockets"`
	Credentials []Credential `toml:"credentials"`

	// Skills are directories to link into the profile.
	Skills []string `toml:"skills"`
	// SkillDirs are the directories of the profile that get those links. Those of
	// base count only if no other policy names any.
	SkillDirs []string `toml:"skill_dirs"`
	// MCP names the file that becomes the profile's .mcp.json.
	MCP string `toml:"mcp"`
	// RequireTools are "mcp__SERVER__TOOL" names that the MCP file must provide.
	RequireTools []string `toml:"require_tools"`
	// Seeds maps paths in the profile to their first content. A file that is there
	// is the user's, and stays as it is.
	Seeds map[string]string `toml:"seeds"`
	// Wrappers maps a program's name to a shell script that stands for it inside.
	// The script finds the real one, which is made runnable, in $program.
	Wrappers map[string]string `toml:"wrappers"`

	Limits Limits `toml:"limits"`
}

// Credential is a secret that the proxy adds to requests for one origin, so that
// it never enters the sandbox.
type Credential struct {
	URL    string `toml:"url"`
	Header string `toml:"header"`
	// Prefix comes before the secret in the header, as "Bearer " does.
	Prefix string `toml:"prefix"`
	// The secret comes from FromEnv or FromFile.
	FromEnv  string `toml:"from_env"`
	FromFile string `toml:"from_file"`
	// Inside, URLEnv holds the local address that stands for URL, and KeyEnv a
	// stand-in that works only there.
	URLEnv string `toml:"url_env"`
	KeyEnv string `toml:"key_env"`
	// Methods and Paths, where set, limit the requests that get the secret.
	Methods []string `toml:"methods"`
	Paths   []string `toml:"paths"`
}

// Limits bound a whole sandbox. Zero means no limit.
type Limits struct {
	// Memory is a size such as "4GiB".
	Memory    string  `toml:"memory" json:"memory,omitempty"`
	Processes int     `toml:"processes" json:"processes,omitempty"`
	CPUs      float64 `toml:"cpus" json:"cpus,omitempty"`
}

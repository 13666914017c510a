package core

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/core/internal/profile"
	"github.com/cordon/cordon/core/internal/profile/mcpfile"
	"github.com/cordon/cordon/core/internal/resolve"
	"github.com/cordon/cordon/sdk/policy"
)

// mcpFile is the curated file's name, in the home and in the kit.
const mcpFile = ".mcp.json"

// profileContents is what a launch's policy wants of the profile.
type profileContents struct {
	profile.Contents
	mcp       *mcpfile.File
	mcpSource config.Item
	tools     []string
	wrapped   bool
	// interpreters run the wrapped programs that are scripts.
	interpreters []string
}

// gather reads the contents from the policy, and returns the rules that they need.
func (p *userProfile) gather(l *launch) ([]resolve.Entry, error) {
	c := &p.contents
	c.Kit, c.Seeds, c.mcp = profile.Kit{}, map[string]string{}, &mcpfile.File{Text: mcpfile.Empty}
	skills, err := c.addSkills(l, p.host.getenv("CORDON_SKILL_SOURCE"))
	if err != nil {
		return nil, err
	}
	if err := c.addServers(l); err != nil {
		return nil, err
	}
	programs, err := p.addWrappers(l)
	if err != nil {
		return nil, err
	}
	return append(skills, programs...), c.addSeeds(l)
}

func (c *profileContents) addSkills(l *launch, override string) ([]resolve.Entry, error) {
	skills := l.layers.List("skills", func(p config.Policy) []string { return p.Skills })
	if override != "" {
		skills = nil
		for _, path := range filepath.SplitList(override) {
			if path != "" {
				skills = append(skills, config.Item{Value: path, Origin: config.Origin{File: "CORDON_SKILL_SOURCE"}})
			}
		}
	}
	if len(skills) == 0 {
		return nil, nil
	}
	dirs, err := skillDirs(l.layers)
	if err != nil {
		return nil, err
	}
	var entries []resolve.Entry
	sources := map[string]string{}
	for _, item := range skills {
		source, err := skillSource(l.place, item)
		if err != nil {
			return nil, err
		}
		name := filepath.Base(source)
		if other, taken := sources[name]; other == source {
			continue
		} else if taken {
			return nil, item.Origin.Errorf("the skills %s and %s have the same name", other, source).Fix("rename or remove one of them")
		}
		sources[name] = source
		for _, dir := range dirs {
			c.Managed = append(c.Managed, profile.Entry{Path: filepath.Join(dir, name), Link: source})
		}
		item.Builtin = false // a skill is a need, wherever it was named
		entries = append(entries,
			resolve.Entry{Item: item, Mode: resolve.Grant, Access: policy.Read, Path: source},
			resolve.Entry{Item: item, Mode: resolve.Locked, Path: source})
	}
	return entries, nil
}

func skillSource(place resolve.Place, item config.Item) (string, error) {
	source, err := place.Path(item)
	if err != nil {
		return "", err
	}
	source = filepath.Clean(source)
	switch info, err := os.Stat(source); {
	case err != nil:
		return "", item.Origin.Errorf("cannot find the skill %s: %v", source, errors.Unwrap(err)).Fix("correct the path, or remove the skill from the list")
	case !info.IsDir():
		return "", item.Origin.Errorf("the skill %s is not a directory", source).Fix("name the directory that holds its SKILL.md")
	}
	return source, nil
}

func skillDirs(layers config.Layers) ([]string, error) {
	if named := layers[1:]; slices.ContainsFunc(named, func(layer config.Layer) bool { return len(layer.SkillDirs) > 0 }) {
		layers = named // in place of base's
	}
	var dirs []string
	for _, item := range layers.List("skill_dirs", func(p config.Policy) []string { return p.SkillDirs }) {
		if err := checkInProfile(item); err != nil {
			return nil, err
		}
		if dir := filepath.Clean(item.Value); !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs, nil
}

func checkInProfile(item config.Item) error {
	if !filepath.IsLocal(item.Value) || filepath.Clean(item.Value) == "." || item.Value[0] == '~' {
		return item.Origin.Errorf("%q is not a path inside the profile", item.Value).Fix(`write it from the user's HOME on, like ".config/tool"`)
	}
	return nil
}

func (c *profileContents) addServers(l *launch) error {
	if c.mcpSource = l.layers.Last("mcp", func(p config.Policy) string { return p.MCP }); c.mcpSource.Value != "" {
		path, err := l.place.Path(c.mcpSource)
		if err != nil {
			return err
		}
		if c.mcp, err = mcpfile.Load(path, l.place.Expand); err != nil {
			return err
		}
		c.Kit[mcpFile], c.Managed = c.mcp.Text, append(c.Managed, profile.File(mcpFile, c.mcp.Text))
		for _, server := range c.mcp.Servers {
			if server.Command != "" {
				c.Kit["mcp/"+server.Name] = server.Launcher()
			}
		}
	}
	for _, item := range l.layers.List("require_tools", func(p config.Policy) []string { return p.RequireTools }) {
		rest, isTool := strings.CutPrefix(item.Value, "mcp__")
		server, tool, _ := strings.Cut(rest, "__")
		if !isTool || server == "" || tool == "" {
			return item.Origin.Errorf("%q is not the name of an MCP tool", item.Value).Fix(`write it like "mcp__SERVER__TOOL"`)
		}
		if !slices.ContainsFunc(c.mcp.Servers, func(s mcpfile.Server) bool { return strings.HasPrefix(item.Value, s.ToolPrefix()) }) {
			return item.Origin.Errorf("%s is required, but the policy has no MCP server %q", item.Value, server).
				Fix("add that server to %s", cmp.Or(c.mcpSource.Value, `a file, and name that in the policy: mcp = "mcp.json"`))
		}
		c.tools = append(c.tools, item.Value)
	}
	return nil
}

// checkVariables needs the resolved environment. A client would only warn, and
// send "${NAME}" as it stands.
func (c *profileContents) checkVariables(l *launch) error {
	if len(c.mcp.Servers) == 0 {
		return nil
	}
	set := map[string]bool{}
	for _, variable := range l.resolved.Env {
		name, value, _ := strings.Cut(variable, "=")
		set[name] = value != ""
	}
	for _, credential := range l.network.plan.Credentials {
		set[credential.URLEnv], set[credential.KeyEnv] = true, true
	}
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"} {
		set[name] = set[name] || len(l.network.plan.Hosts) > 0
	}
	for _, server := range c.mcp.Servers {
		if name := server.Unresolved(func(name string) bool { return set[name] }); name != "" {
			return c.mcpSource.Origin.Errorf("the MCP server %q needs ${%s}, which has no value inside the sandbox", server.Name, name).
				Fix("export it and pass it on with env = [%q]; for a secret, make it the key_env of one of the policy's credentials", name)
		}
	}
	return nil
}

func (c *profileContents) addSeeds(l *launch) error {
	for _, layer := range l.layers {
		for _, path := range slices.Sorted(maps.Keys(layer.Seeds)) {
			if err := checkInProfile(layer.Item("seeds."+path, path)); err != nil {
				return err
			}
			c.Seeds[path] = l.place.Expand(layer.Seeds[path])
		}
	}
	return nil
}

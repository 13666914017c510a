package egress

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// environment is a list of NAME=VALUE.
type environment []string

func (e environment) get(name string) string {
	for _, variable := range slices.Backward(e) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

// either reads a variable that is also known in lower case.
func (e environment) either(name string) string {
	return cmp.Or(e.get(name), e.get(strings.ToLower(name)))
}

// Scrub returns env without the variables that are the source of a secret, or
// that hold the value which such a source has in environ.
func (p *Plan) Scrub(env, environ []string) []string {
	for _, name := range p.secretNames {
		env = without(env, name, strings.TrimSpace(environment(environ).get(name)))
	}
	return env
}

func without(env []string, name, secret string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(variable string) bool {
		has, value, _ := strings.Cut(variable, "=")
		return has == name || len(secret) >= minMaskedSize && strings.Contains(value, secret)
	})
}

// Env returns a command's environment with no secret, and with the variables that
// lead clients to this gateway. Those are secrets of the sandbox: keep them out of
// command lines, plans and logs.
func (g *Gateway) Env(env []string) []string {
	env = g.plan.Scrub(env, g.options.Environ)
	set := map[string]string{}
	if g.hasProxy() {
		address := localhost(g.proxyPort).String()
		if g.token != "" {
			address = "cordon:" + g.token + "@" + address
		}
		// ALL_PROXY is not the SOCKS URL, with which Python's httpx fails to start.
		for name, value := range map[string]string{
			"HTTP_PROXY": "http://" + address, "HTTPS_PROXY": "http://" + address, "ALL_PROXY": "http://" + address, "NO_PROXY": g.noProxy(),
		} {
			set[name], set[strings.ToLower(name)] = value, value
		}
		set["CORDON_SOCKS_PROXY"] = "socks5h://" + address
		set["NODE_USE_ENV_PROXY"] = "1"
		set["GIT_SSH_COMMAND"] = sshCommand(cmp.Or(environment(env).get("GIT_SSH_COMMAND"), defaultSSH), g.options.Executable)
	}
	for _, r := range g.routes {
		env = without(env, r.KeyEnv, r.firstSecret)
		set[r.URLEnv], set[r.KeyEnv] = r.localURL(), r.standIn
	}
	env = slices.DeleteFunc(slices.Clone(env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		_, replaced := set[name]
		return replaced
	})
	for _, name := range slices.Sorted(maps.Keys(set)) {
		env = append(env, name+"="+set[name])
	}
	return env
}

// noProxy lists the names under which clients reach the sandbox's own servers. It
// leaves out one that the policy allows on the host, where no forward can serve.
func (g *Gateway) noProxy() string {
	return strings.Join(slices.DeleteFunc([]string{"localhost", "127.0.0.1", "::1", "0.0.0.0"}, func(host string) bool {
		return slices.ContainsFunc(g.plan.Hosts, func(r Rule) bool { return r.host == host && !r.forwarded })
	}), ",")
}

package seatbelt

import (
	"regexp"
	"slices"
	"strings"

	"github.com/cordon/cordon/sdk/policy"
)

// This file reads a command line as sandbox-exec is reported to. It checks the
// generator against that model, and says nothing about the model itself.

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// form is an atom or a list.
type form struct {
	atom string
	list []form
}

type model struct {
	t          failer
	rules      []form
	parameters map[string]string
	// ownTerminal stands for the extension that opening /dev/ptmx gives.
	ownTerminal bool
}

func load(t failer, p policy.Policy) *model {
	t.Helper()
	argv, err := (&backend{launcher: sandboxExec}).argv(p)
	if err != nil {
		t.Fatalf("%v", err)
	}
	if argv[1] != "-p" || argv[len(argv)-1] != "--" {
		t.Fatalf("unexpected command line %q", argv)
	}
	m := &model{t: t, parameters: map[string]string{}}
	for pair := range slices.Chunk(argv[3:len(argv)-1], 2) {
		key, value, _ := strings.Cut(pair[1], "=")
		m.parameters[key] = value
	}
	open := []form{{}}
	for _, token := range regexp.MustCompile(`;.*|#?"[^"]*"|[()]|[^\s()]+`).FindAllString(argv[2], -1) {
		last := len(open) - 1
		switch {
		case token[0] == ';':
		case token == "(":
			open = append(open, form{})
		case token == ")":
			open[last-1].list = append(open[last-1].list, open[last])
			open = open[:last]
		default:
			open[last].list = append(open[last].list, form{atom: strings.Trim(token, `#"`)})
		}
	}
	if len(open) != 1 {
		t.Fatalf("unbalanced profile:\n%s", argv[2])
	}
	m.rules = open[0].list
	return m
}

// allows decides under both readings of precedence, which must agree: the last
// match wins, or the last match on the specific operation outranks any wildcard.
func (m *model) allows(operation, target string) bool {
	m.t.Helper()
	var last, specific string
	for _, rule := range m.rules {
		var named, wild, filtered, matched bool
		for _, part := range rule.list[1:] {
			if part.list != nil {
				filtered, matched = true, matched || m.matches(part, target)
			} else if prefix, ok := strings.CutSuffix(part.atom, "*"); ok {
				wild = wild || strings.HasPrefix(operation, prefix)
			} else {
				named = named || part.atom == operation
			}
		}
		if (named || wild) && (matched || !filtered) {
			if last = rule.list[0].atom; named {
				specific = last
			}
		}
	}
	if specific != "" && specific != last {
		m.t.Fatalf("%s of %s depends on how precedence is read", operation, target)
	}
	return last == "allow"
}

func (m *model) matches(filter form, target string) bool {
	switch kind, arguments := filter.list[0].atom, filter.list[1:]; kind {
	case "literal", "global-name", "sysctl-name":
		return strings.EqualFold(m.value(arguments[0]), target)
	case "subpath":
		return policy.Contains(strings.ToLower(m.value(arguments[0])), strings.ToLower(target))
	case "sysctl-name-prefix":
		return strings.HasPrefix(target, arguments[0].atom)
	case "regex":
		return regexp.MustCompile(arguments[0].atom).MatchString(target)
	case "remote", "local":
		protocol, address, _ := strings.Cut(target, " ")
		return arguments[0].atom == protocol && (arguments[1].atom == "*:*" || arguments[1].atom == address)
	case "extension":
		return m.ownTerminal
	case "require-all":
		return !slices.ContainsFunc(arguments, func(f form) bool { return !m.matches(f, target) })
	case "target", "fcntl-command", "ioctl-command", "ipc-posix-name", "socket-domain":
		return false
	default:
		m.t.Fatalf("unknown filter %q", kind)
		return false
	}
}

func (m *model) value(f form) string {
	if f.list == nil {
		return f.atom
	}
	value, set := m.parameters[f.list[1].atom]
	if !set {
		m.t.Fatalf("parameter %s is not set", f.list[1].atom)
	}
	return value
}

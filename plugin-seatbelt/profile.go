package seatbelt

import (
	_ "embed"
	"fmt"
	"strconv"
	"strings"

	"github.com/cordon/cordon/sdk/policy"
)

// maxPaths stays below the size at which Seatbelt is reported to stop compiling.
const maxPaths = 2000

var (
	//go:embed baseline.sb
	baseline string
	//go:embed network.sb
	hostNetwork string
)

// profile is a Seatbelt profile. Paths are its parameters and never its text.
type profile struct {
	strings.Builder
	paths  []string
	number map[string]int
}

func generate(p policy.Policy) (*profile, error) {
	out := &profile{number: map[string]int{}}
	out.WriteString(baseline)
	if err := out.files(p); err != nil {
		return nil, err
	}
	out.terminals()
	out.network(p)
	if len(out.paths) > maxPaths {
		return nil, fmt.Errorf("this policy names %d paths, and a Seatbelt profile takes %d\n"+
			"  grant or deny whole directories in place of their entries", len(out.paths), maxPaths)
	}
	return out, nil
}

func (p *profile) terminals() {
	const terminal = `(regex #"^/dev/ttys[0-9]+$")`
	const operations = reading + " " + writing + " file-ioctl"
	p.comment("Terminals: only those that the sandbox opens, and no typing into them (TIOCSTI)")
	p.WriteString("(allow pseudo-tty)\n")
	p.rule("deny", operations, terminal)
	p.rule("allow", operations, `(literal "/dev/ptmx")`)
	p.rule("allow", operations, `(require-all `+terminal+` (extension "com.apple.sandbox.pty"))`)
	p.rule("deny", "file-ioctl", "(ioctl-command #x80017472)")
}

func (p *profile) network(rules policy.Policy) {
	if rules.HostNetwork {
		p.WriteString(hostNetwork)
	}
	if rules.HostNetwork || len(rules.Ports) > 0 {
		p.comment("Checking certificates")
		p.rule("allow", "mach-lookup", `(global-name "com.apple.trustd.agent")`)
	}
	if len(rules.Ports)+len(rules.Published)+len(rules.Sockets) > 0 {
		p.comment("Listed ports and sockets")
	}
	for _, port := range rules.Ports {
		p.rule("allow", "network-outbound", loopback("remote", port.Host))
	}
	for _, port := range rules.Published {
		p.rule("allow", "network-bind network-inbound", loopback("local", port))
	}
	if len(rules.Sockets) > 0 {
		p.rule("allow", "system-socket", "(socket-domain AF_UNIX)")
	}
	for _, socket := range rules.Sockets {
		p.rule("allow", "network-outbound", p.filter("literal", socket))
	}
}

func loopback(end string, port uint16) string {
	return fmt.Sprintf(`(%s tcp "localhost:%d")`, end, port)
}

func (p *profile) comment(text string) { p.WriteString("\n; " + text + "\n") }

// rule takes exactly one filter: a rule with none would apply to everything.
func (p *profile) rule(verdict, operations, filter string) {
	p.WriteString("(" + verdict + " " + operations + " " + filter + ")\n")
}

func (p *profile) filter(kind, path string) string {
	number, known := p.number[path]
	if !known {
		number, p.number[path], p.paths = len(p.paths), len(p.paths), append(p.paths, path)
	}
	return "(" + kind + ` (param "` + parameter(number) + `"))`
}

// definitions are the arguments that give sandbox-exec the parameters.
func (p *profile) definitions() []string {
	var arguments []string
	for number, path := range p.paths {
		arguments = append(arguments, "-D", parameter(number)+"="+path)
	}
	return arguments
}

func parameter(number int) string { return "P" + strconv.Itoa(number) }

// Package mcpcheck tries a profile's skills and MCP servers from inside a sandbox,
// as an agent would meet them.
//
// It stands apart from core because it links the MCP SDK. The part that runs inside
// is the host's binary, which is either cordon or a program that imports this package.
package mcpcheck

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/internal/excerpt"
)

// DefaultTimeout leaves a server the time to download itself.
const DefaultTimeout = time.Minute

// maxReport bounds what the sandbox may answer.
const maxReport = 16 << 20

// Options are the settings of one check.
type Options struct {
	// Fresh uses a throw-away profile, and leaves the user's alone.
	Fresh bool
	// Timeout is how long the servers get. Zero means DefaultTimeout.
	Timeout time.Duration
}

// Report is what a check found. Its texts come from the sandbox: pass them through
// core.Escape before they reach a terminal.
type Report struct {
	OK      bool     `json:"ok"`
	User    string   `json:"user"`
	Backend string   `json:"backend"`
	Skills  []Skill  `json:"skills"`
	Servers []Server `json:"servers"`
	// Missing lists the required tools that no server offers.
	Missing []string `json:"missing_tools"`
}

// Skill is one link in the profile.
type Skill struct {
	Path    string `json:"path"`
	Problem string `json:"problem,omitempty"`
}

// Server is one curated MCP server.
type Server struct {
	Name string `json:"name"`
	// Tools have the names that agents know: mcp__SERVER__TOOL.
	Tools   []string `json:"tools"`
	Problem string   `json:"problem,omitempty"`
}

// Err names all that is wrong, or is nil.
func (r *Report) Err() error {
	var problems []string
	for _, skill := range r.Skills {
		if skill.Problem != "" {
			problems = append(problems, fmt.Sprintf("skill %s: %s", skill.Path, skill.Problem))
		}
	}
	for _, server := range r.Servers {
		if server.Problem != "" {
			problems = append(problems, fmt.Sprintf("MCP server %s: %s", server.Name, server.Problem))
		}
	}
	for _, tool := range r.Missing {
		problems = append(problems, "the required tool "+tool+" is missing")
	}
	if problems == nil {
		return nil
	}
	return fmt.Errorf("the profile of %s is not ready\n  %s\n  see what the sandbox was refused with: cordon log --user %[1]s", r.User, strings.Join(problems, "\n  "))
}

// Check starts a sandbox for spec, and lists the tools of each server in it. If the
// check ran and failed, the report comes with its Err.
func Check(ctx context.Context, host *core.Host, spec core.Spec, options Options) (report *Report, err error) {
	if options.Timeout < 0 {
		return nil, errors.New("the time-out is negative\n  give a duration such as 90s")
	} else if options.Timeout == 0 {
		options.Timeout = DefaultTimeout
	}
	run := func(host *core.Host, spec core.Spec) error {
		if report, err = check(ctx, host, spec, options.Timeout); err != nil {
			return err
		}
		return report.Err()
	}
	if options.Fresh {
		err = host.WithScratchProfile(spec, run)
	} else {
		err = run(host, spec)
	}
	return report, err
}

func check(ctx context.Context, host *core.Host, spec core.Spec, timeout time.Duration) (*Report, error) {
	sandbox, err := host.Start(ctx, spec)
	if err != nil {
		return nil, err
	}
	defer sandbox.Close() //nolint:errcheck // closing the host removes the same files, and reports
	ctx, cancel := context.WithTimeout(ctx, timeout+20*time.Second)
	defer cancel()
	equipment := sandbox.Equipment()
	argv := probeRole.Argv(host.Options().Binary, append([]string{timeout.String()}, equipment.Skills...)...)
	cmd := sandbox.CommandContext(ctx, argv[0], argv[1:]...)
	var answer boundedBuffer
	var complaints excerpt.Buffer
	cmd.Stdout, cmd.Stderr = &answer, &complaints
	report := &Report{}
	if err = cmd.Run(); err == nil {
		err = json.Unmarshal(answer.content.Bytes(), report)
	}
	if err != nil {
		return nil, fmt.Errorf("the check did not finish inside the sandbox: %v %s", err, complaints.String()) //nolint:errorlint // not the caller's command, so not its exit status
	}
	report.User, report.Backend, report.Missing = sandbox.User(), sandbox.Backend(), []string{}
	for _, tool := range equipment.RequiredTools {
		if !slices.ContainsFunc(report.Servers, func(s Server) bool { return slices.Contains(s.Tools, tool) }) {
			report.Missing = append(report.Missing, tool)
		}
	}
	report.OK = report.Err() == nil
	return report, nil
}

// boundedBuffer drops what comes after maxReport.
type boundedBuffer struct{ content bytes.Buffer }

func (b *boundedBuffer) Write(data []byte) (int, error) {
	b.content.Write(data[:min(len(data), maxReport-b.content.Len())])
	return len(data), nil
}

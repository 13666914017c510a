package mcpcheck

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon/cordon/core/internal/profile/mcpfile"
	"github.com/cordon/cordon/internal/excerpt"
	"github.com/cordon/cordon/sdk/role"
)

// probeRole runs inside the sandbox, with a time-out and the skills as its arguments.
const probeRole role.Role = "profile-check"

func init() { probeRole.Run(probe) }

func probe(args []string) error {
	timeout, err := time.ParseDuration(args[0])
	if err != nil {
		return err
	}
	report := Report{Skills: []Skill{}, Servers: []Server{}}
	for _, path := range args[1:] {
		skill := Skill{Path: path}
		if _, err := os.ReadFile(filepath.Join(path, "SKILL.md")); err != nil {
			skill.Problem = err.Error()
		}
		report.Skills = append(report.Skills, skill)
	}
	if path := os.Getenv("CORDON_MCP_FILE"); path != "" {
		file, err := mcpfile.Load(path, func(text string) string { return text })
		if err != nil {
			return err
		}
		report.Servers = make([]Server, len(file.Servers))
		var asking sync.WaitGroup
		for i, server := range file.Servers {
			asking.Go(func() {
				report.Servers[i] = ask(server, filepath.Join(filepath.Dir(path), "mcp", server.Name), timeout)
			})
		}
		asking.Wait()
	}
	return json.NewEncoder(os.Stdout).Encode(report)
}

func ask(server mcpfile.Server, launcher string, timeout time.Duration) Server {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	var transport mcp.Transport
	var complaints excerpt.Buffer
	endpoint := mcpfile.Expand(server.URL, os.Getenv)
	switch client := (&http.Client{Transport: withHeaders{server.Headers, endpoint}}); {
	case server.Command != "":
		cmd := exec.CommandContext(ctx, launcher)
		cmd.Stderr, cmd.WaitDelay = &complaints, time.Second
		transport = &mcp.CommandTransport{Command: cmd, TerminateDuration: time.Second}
	case server.Type == "sse":
		transport = &mcp.SSEClientTransport{Endpoint: endpoint, HTTPClient: client}
	default:
		transport = &mcp.StreamableClientTransport{Endpoint: endpoint, HTTPClient: client, MaxRetries: -1, DisableStandaloneSSE: true}
	}
	answer := Server{Name: server.Name, Tools: []string{}}
	err := listTools(ctx, transport, func(name string) { answer.Tools = append(answer.Tools, server.ToolPrefix()+name) })
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("no answer within %v", timeout)
	}
	if err != nil {
		// The address as it was written holds no value of a variable.
		answer.Problem = strings.ReplaceAll(err.Error(), `"`+endpoint+`"`, `"`+server.URL+`"`)
		if said := strings.Join(strings.Fields(complaints.String()), " "); said != "" {
			answer.Problem += "; it said: " + said
		}
	}
	return answer
}

func listTools(ctx context.Context, transport mcp.Transport, found func(name string)) error {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "cordon", Version: "1"}, nil).Connect(ctx, transport, nil)
	if err != nil {
		return err
	}
	defer session.Close() //nolint:errcheck // how a server takes its leave is no part of the check
	if offered := session.InitializeResult(); offered != nil && offered.Capabilities != nil && offered.Capabilities.Tools == nil {
		return nil
	}
	for tool, err := range session.Tools(ctx, nil) {
		if err != nil {
			return err
		}
		found(tool.Name)
	}
	return nil
}

// withHeaders adds a server's headers, but not where it redirects to another host.
type withHeaders struct {
	headers  map[string]string
	endpoint string
}

func (w withHeaders) RoundTrip(request *http.Request) (*http.Response, error) {
	if home, err := url.Parse(w.endpoint); err == nil && home.Host == request.URL.Host {
		request = request.Clone(request.Context())
		for name, value := range w.headers {
			request.Header.Set(name, mcpfile.Expand(value, os.Getenv))
		}
	}
	return http.DefaultTransport.RoundTrip(request)
}

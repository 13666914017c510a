package mcpcheck_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"testing"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/core/mcpcheck"
	"github.com/cordon/cordon/plugins/builtin"
)

func TestMain(m *testing.M) {
	builtin.Init()
	os.Exit(m.Run())
}

// A server that exits at once does not offer the tool that the policy requires.
func ExampleCheck() {
	scratch, err := os.MkdirTemp("/tmp", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(scratch) //nolint:errcheck
	if err := os.WriteFile(scratch+"/mcp.json", []byte(`{"mcpServers": {"db": {"command": "false"}}}`), 0o600); err != nil {
		log.Fatal(err)
	}
	host, err := core.Open(core.Options{
		Config:  config.Config{ProfileRoot: scratch + "/profiles"},
		Environ: []string{"HOME=" + scratch, "CORDON_RUNTIME_DIR=" + scratch + "/run"},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer host.Close() //nolint:errcheck

	spec := core.Spec{User: "alice", Policy: config.Policy{MCP: scratch + "/mcp.json", RequireTools: []string{"mcp__db__query"}}}
	report, err := mcpcheck.Check(context.Background(), host, spec, mcpcheck.Options{Fresh: true})
	if report == nil { // a check that finds faults returns both a report and an error
		log.Fatal(err)
	}
	fmt.Println(report.OK, report.Missing)
	// Output: false [mcp__db__query]
}

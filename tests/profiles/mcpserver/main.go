// Command mcpserver is an MCP server on standard input and output, with one tool
// for each argument. Each answers with its name, its query and $LABEL.
package main

import (
	"context"
	"log"
	"os"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon/cordon/tests/profiles/mcptest"
)

func main() {
	if err := mcptest.Server(os.Getenv("LABEL"), os.Args[1:]...).Run(context.Background(), &mcp.StdioTransport{}); err != nil {
		log.Fatal(err)
	}
}

// Command faulty is a backend plugin for tests. The end of its file name says how it fails.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/cordon/cordon/sdk"
	"github.com/cordon/cordon/sdk/policy"
)

type fault string

func main() {
	_, name, _ := strings.Cut(os.Args[0], "cordon-plugin-")
	sdk.Serve(fault(name))
}

func (f fault) Describe(_ context.Context, query sdk.Query) (sdk.Description, error) {
	options, err := sdk.DecodeOptions[struct{ Greeting string }](query.Options)
	stdin, _ := os.Stdin.Stat()
	summary := fmt.Sprintf("greeting=%s stdin=%v env=%s", options.Greeting, stdin.Mode().Type(), os.Environ())
	if f == "weak" {
		return sdk.Description{Features: policy.Features{policy.Files}}, nil
	}
	return sdk.Description{Summary: summary, Features: policy.AllFeatures()}, err
}

func (f fault) Prepare(context.Context, sdk.Request) (sdk.Launch, error) {
	switch f {
	case "panics":
		panic("out of cheese")
	case "stalls":
		time.Sleep(time.Hour)
	case "refuses":
		return sdk.Launch{}, errors.New("not today")
	case "no-launcher":
		return sdk.Launch{Argv: []string{"/nonexistent/launcher"}}, nil
	case "bad-launcher":
		return sdk.Launch{Argv: []string{"/bin/sh", "-c", "echo no room >&2; exit 1"}}, nil
	}
	return sdk.Launch{Argv: []string{"/usr/bin/env"}}, nil
}

package main

import (
	"github.com/spf13/cobra"

	"github.com/cordon/cordon/core"
)

func (a *app) explainCommands() []*cobra.Command { return nil }

// hintAtRefusals runs after a command has failed and its sandbox is closed.
func hintAtRefusals(*core.Host, core.Spec, *core.Sandbox) {}

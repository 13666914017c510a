package main

import (
	"github.com/spf13/cobra"

	"github.com/cordon/cordon/core"
)

func (a *app) explainCommands() []*cobra.Command { return []*cobra.Command{a.whyCommand()} }

// hintAtRefusals runs after a command has failed and its sandbox is closed.
func hintAtRefusals(*core.Host, core.Spec, *core.Sandbox) {}

// explainRun runs once a command has ended with err and its sandbox is closed.
func explainRun(_ *core.Sandbox, _ []string, err error) error { return err }

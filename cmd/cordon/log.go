package main

import "github.com/spf13/cobra"

func (a *app) logCommands() []*cobra.Command { return nil }

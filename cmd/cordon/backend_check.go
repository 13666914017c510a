package main

import "github.com/spf13/cobra"

func (a *app) backendCheckCommands() []*cobra.Command { return nil }

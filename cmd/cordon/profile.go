package main

import "github.com/spf13/cobra"

func (a *app) profileCommands() []*cobra.Command { return nil }

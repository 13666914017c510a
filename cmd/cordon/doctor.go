package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/core"
)

func (a *app) doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check what this host can enforce, and say how to get the rest",
		Long:  "Check what this host can enforce, and say how to get the rest.\nThe status is 1 if no sandbox can be started.",
		Args:  cobra.NoArgs,
	}
	asJSON := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.withHost(func(host *core.Host) error {
			findings := host.Diagnose(cmd.Context())
			if *asJSON {
				if err := printJSON(findings); err != nil {
					return err
				}
			} else if err := printFindings(findings); err != nil {
				return err
			}
			if slices.ContainsFunc(findings, func(f core.Finding) bool { return f.State == core.Broken }) {
				return quietExit(1)
			}
			return nil
		})
	}
	return cmd
}

func printFindings(findings []core.Finding) error {
	table := newTable()
	colours := map[core.Health]colour{core.Healthy: green, core.Lacking: yellow, core.Broken: red}
	for _, f := range findings {
		fmt.Fprintf(table, "%s\t%s\t%s\n", colours[f.State].on(os.Stdout, string(f.State)), f.Name, oneLine(f.Detail))
		for line := range strings.Lines(f.Remedy) {
			fmt.Fprintf(table, "%s\t\t%s\n", faint.on(os.Stdout, ""), oneLine(line))
		}
	}
	return table.Flush()
}

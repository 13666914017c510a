package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/sdk/policy"
)

func (a *app) hostCommands() []*cobra.Command {
	backend := group("backend", "List and test the backends", append(a.backendCheckCommands(), a.backendListCommand())...)
	return []*cobra.Command{backend, a.doctorCommand()}
}

func (a *app) backendListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls [NAME...]",
		Short:   "List the backends and what each can enforce here",
		Example: "  cordon backend ls\n  cordon backend ls --json bwrap+landlock",
	}
	asJSON := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, named []string) error {
		return a.withHost(func(host *core.Host) error {
			names := named
			if len(named) == 0 {
				names = host.BackendNames()
			}
			var backends []core.BackendInfo
			for _, name := range names {
				info, err := host.Backend(cmd.Context(), name)
				if err != nil && len(named) > 0 {
					return err
				}
				backends = append(backends, info)
			}
			if *asJSON {
				return printJSON(backends)
			}
			return printBackends(backends)
		})
	}
	return cmd
}

func printBackends(backends []core.BackendInfo) error {
	table := newTable()
	header := "feature"
	for _, b := range backends {
		if b.Available {
			fmt.Fprintf(table, "%s\t%s\n", b.Name, core.Escape(b.Summary))
			header += "\t" + b.Name
		} else {
			fmt.Fprintf(table, "%s\tunavailable: %s\n", b.Name, oneLine(b.Problem))
		}
	}
	fmt.Fprintf(table, "\n%s\n", header)
	for _, feature := range policy.AllFeatures() {
		fmt.Fprint(table, feature)
		for _, b := range backends {
			if b.Available {
				fmt.Fprint(table, map[bool]string{true: "\tyes", false: "\t-"}[b.Features.Has(feature)])
			}
		}
		fmt.Fprintln(table)
	}
	return table.Flush()
}

func oneLine(text string) string { return core.Escape(strings.Join(strings.Fields(text), " ")) }

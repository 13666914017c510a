package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/sdk/policy"
)

func (a *app) planCommands() []*cobra.Command {
	cmd := &cobra.Command{
		Use:     "plan [flags]",
		Short:   "Show the resolved policy, the chosen backend and the launch",
		Example: "  cordon plan\n  cordon plan --user alice -p agent --json",
	}
	// It takes all that run does, so that one word turns a run into its plan.
	flags, asJSON := addSpecFlags(cmd), addJSONFlag(cmd)
	addCommandFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, argv []string) error {
		return a.withHost(func(host *core.Host) error {
			plan, err := host.Plan(cmd.Context(), flags.spec())
			if err != nil {
				return err
			}
			if len(argv) > 0 {
				plan.Command = argv
			}
			if *asJSON {
				return printJSON(plan)
			}
			return printPlan(plan)
		})
	}
	return []*cobra.Command{cmd}
}

func printPlan(plan *core.Plan) error {
	table := newTable()
	row := func(name string, values ...string) {
		if text := strings.Join(values, " "); text != "" {
			fmt.Fprintf(table, "%s\t%s\n", name, core.Escape(text))
		}
	}
	row("user", plan.User)
	row("policy", plan.Policies...)
	row("backend", plan.Backend, "("+plan.Reason+")")
	row("command", plan.Command...)
	row("directory", plan.Dir)
	row("home", plan.Home)
	row("exchange", plan.Exchange)
	row("variables", plan.Env...)
	row("network", plan.Network)
	row("hosts", plan.Hosts...)
	row("forward", plan.Forward...)
	row("publish", plan.Publish...)
	row("credentials", plan.Credentials...)
	row("sockets", plan.Sockets...)
	row("processes", map[bool]string{true: "others are hidden", false: "others are visible"}[plan.HideProcesses])
	row("memory limit", plan.Limits.Memory)
	if plan.Limits.Processes > 0 {
		row("process limit", fmt.Sprint(plan.Limits.Processes))
	}
	if plan.Limits.CPUs > 0 {
		row("cpu limit", fmt.Sprint(plan.Limits.CPUs))
	}
	fmt.Fprintln(table, "\npaths (the deepest rule wins; the rest is closed)")
	printPathTree(table, plan.Paths)
	if len(plan.NotHeld) > 0 {
		fmt.Fprintln(table, "\nnot held by this backend")
	}
	for _, gap := range plan.NotHeld {
		row("  "+core.Escape(gap.Path+string(gap.Feature)), gap.Reason)
	}
	if len(plan.Watched) > 0 {
		fmt.Fprintln(table, "\nthe sandbox ends if the host moves or removes")
	}
	for _, dir := range plan.Watched {
		fmt.Fprintln(table, "  "+core.Escape(dir))
	}
	if len(plan.Launcher) > 0 {
		fmt.Fprintln(table, "\nlauncher\n  "+core.Escape(strings.Join(plan.Launcher, " ")))
	}
	return table.Flush()
}

// printPathTree indents each rule under the one that it is an exception to.
func printPathTree(table io.Writer, rules []core.PlannedPath) {
	var above []string
	for _, rule := range rules {
		for len(above) > 0 && !policy.Contains(above[len(above)-1], rule.Path) {
			above = above[:len(above)-1]
		}
		name := rule.Path
		if len(above) > 0 {
			name = strings.Repeat("   ", len(above)-1) + "└─ " + strings.TrimPrefix(name[len(above[len(above)-1]):], "/")
		}
		if rule.Kind == policy.Absent {
			name += " (absent)"
		}
		access := [...]colour{red, yellow, green}[rule.Access].on(os.Stdout, rule.Access.String())
		fmt.Fprintf(table, "  %s\t%s\t%s\n", access, core.Escape(name), faint.on(os.Stdout, core.Escape(rule.Origin.String())))
		above = append(above, rule.Path)
	}
}

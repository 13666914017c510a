package main

import (
	"bufio"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/core"
)

func (a *app) logCommands() []*cobra.Command {
	var (
		user   string
		follow bool
		shown  logView
	)
	cmd := &cobra.Command{
		Use:   "log",
		Short: "Show starts, exits, refusals and connections",
		Long:  "Show what the sandboxes of one user did, or those of all users, oldest first.",
		Example: `  cordon log -n 20
  cordon log --user alice --kind refusal --follow
  cordon log --json | jq -r 'select(.kind == "connection").target' | sort | uniq -c`,
		Args: cobra.NoArgs,
	}
	known := []string{"start", "exit", "refusal", "connection", "limit"}
	addUserFlag(cmd, &user)
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on printing new events")
	cmd.Flags().IntVarP(&shown.last, "lines", "n", -1, "start with the last `N` events")
	cmd.Flag("lines").DefValue = "0" // keeps "(default -1)" out of the help
	cmd.Flags().StringSliceVar(&shown.kinds, "kind", nil, "show only events of this `KIND`: "+strings.Join(known, ", "))
	_ = cmd.RegisterFlagCompletionFunc("kind", cobra.FixedCompletions(known, cobra.ShellCompDirectiveNoFileComp))
	shown.json = addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		for _, kind := range shown.kinds {
			if !slices.Contains(known, kind) {
				return fmt.Errorf("there are no events of the kind %q\n  use one of: %s", kind, strings.Join(known, ", "))
			}
		}
		return a.withHost(func(host *core.Host) error {
			if follow {
				return host.FollowLog(cmd.Context(), user, shown.print)
			}
			events, err := host.Log(user)
			if err != nil {
				return err
			}
			return shown.print(events)
		})
	}
	return []*cobra.Command{cmd}
}

// logView is the part of a log that was asked for, and its form.
type logView struct {
	kinds []string
	// last bounds the first batch, unless it is negative.
	last int
	json *bool
}

func (v *logView) print(events []core.Event) error {
	events = slices.DeleteFunc(events, func(e core.Event) bool { return len(v.kinds) > 0 && !slices.Contains(v.kinds, string(e.Kind)) })
	if v.last >= 0 {
		events, v.last = events[max(0, len(events)-v.last):], -1
	}
	out := bufio.NewWriter(os.Stdout)
	for _, event := range events {
		switch {
		case *v.json:
			line, err := event.JSON()
			if err != nil {
				return err
			}
			_, _ = out.Write(line) // Flush reports an error
		case event.Kind == "refusal" || event.Kind == "limit":
			fmt.Fprintln(out, yellow.on(os.Stdout, event.String()))
		default:
			fmt.Fprintln(out, event)
		}
	}
	return out.Flush()
}

package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/core"
)

func (a *app) whyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why [flags] PATH|HOST:PORT...",
		Short: "Say whether a path or a server is allowed, by which rule, and what would allow it",
		Long: `Say whether a path or a server is allowed, by which rule, and the smallest change
that would allow it. Give the flags that you would give to run.

The exit status is 0 whatever the verdict. With --json, each target is one object.`,
		Example: `  cordon why ~/.ssh/id_ed25519
  cordon why --user alice -p agent /srv/checkout/.env
  cordon why github.com:443 --json`,
	}
	flags, asJSON := addSpecFlags(cmd), addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, targets []string) error {
		if len(targets) == 0 {
			return errors.New("nothing to explain\n  name a path or HOST:PORT, as in: cordon why ~/.ssh")
		}
		return a.withHost(func(host *core.Host) error {
			explanations, err := host.Why(cmd.Context(), flags.spec(), targets...)
			for _, e := range explanations {
				if *asJSON {
					err = errors.Join(err, printJSON(e))
				} else {
					err = errors.Join(err, printExplanation(e))
				}
			}
			return err
		})
	}
	return cmd
}

func printExplanation(e core.Explanation) error {
	var verdicts []string
	verdict := func(operation string, allowed *bool) {
		if allowed != nil && *allowed {
			verdicts = append(verdicts, operation+" "+green.on(os.Stdout, "allowed"))
		} else if allowed != nil {
			verdicts = append(verdicts, operation+" "+red.on(os.Stdout, "refused"))
		}
	}
	switch {
	case e.Connect != nil:
		verdict("connect", e.Connect)
	case e.Absent:
		verdicts = append(verdicts, "does not exist")
		verdict("create", e.Write)
	default:
		verdict("read", e.Read)
		verdict("write", e.Write)
	}
	fmt.Printf("%s: %s\n", core.Escape(e.Target), strings.Join(verdicts, ", "))

	table := newTable()
	row := func(name, text string) { fmt.Fprintf(table, "  %s\t%s\n", name, core.Escape(text)) }
	if e.Path != "" && e.Path != e.Target {
		row("path", e.Path)
	}
	if row("because", e.Reason); e.Rule != nil {
		row("rule", describeRule(e.Rule))
	}
	for _, change := range e.Changes {
		var steps []string
		if change.Remove != nil {
			steps = append(steps, "remove "+describeRule(change.Remove))
		}
		if change.Flag != "" {
			steps = append(steps, "add "+change.Argument())
		}
		row("to "+change.Allows, strings.Join(steps, ", and "))
	}
	for _, note := range e.Notes {
		row("note", note)
	}
	return table.Flush()
}

func describeRule(r *core.WrittenRule) string {
	return fmt.Sprintf("%s %q (%s)", r.Key, r.Value, r.Origin)
}

package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/sdk/refusal"
)

// maxHints keeps the command's own last words on the screen.
const maxHints = 5

func (a *app) explainCommands() []*cobra.Command {
	return []*cobra.Command{a.whyCommand(), a.learnCommand(), a.initCommand()}
}

// explainRun reports err, and then what the closed sandbox was refused.
func explainRun(sandbox *core.Sandbox, argv []string, err error) error {
	status := report(err)
	if term.IsTerminal(int(os.Stderr.Fd())) {
		printHints(sandbox.Hints(argv, err))
	} else if status == core.StatusNotExecutable {
		// No policy explains this failure, so a script's log needs it too.
		notes := 0
		for _, r := range sandbox.Refusals() {
			if r.Operation == refusal.Execute && r.Note != "" && notes < maxHints {
				fmt.Fprintln(os.Stderr, "cordon: "+core.Escape(brief(r.Target)+": "+r.Note))
				notes++
			}
		}
	}
	return quietExit(status)
}

// nameLimits runs a command in a joined sandbox, and names the limits that were hit
// meanwhile. The sandbox's owner reports them only to the log.
func nameLimits(sandbox *core.Sandbox, run func() error) error {
	before := sandbox.LimitsHit()
	err := run()
	for _, hit := range sandbox.LimitsHit() {
		if !slices.Contains(before, hit) && (err != nil || hit.Name != "cpus") {
			fmt.Fprintln(os.Stderr, "cordon: "+core.Escape(hit.String()))
		}
	}
	return err
}

func printHints(hints []core.Hint) {
	for _, hint := range hints[:min(len(hints), maxHints)] {
		what := fmt.Sprintf("refused to %s %s", verb(hint.Operation), core.Quote(brief(hint.Target)))
		if hint.Inferred {
			what = fmt.Sprintf("the sandbox may not %s %s", verb(hint.Operation), core.Quote(brief(hint.Target)))
		}
		if hint.Others > 0 {
			what += fmt.Sprintf(" and %d more", hint.Others)
		}
		remedy := core.Escape(brief(hint.Reason))
		if c := hint.Change; c != nil {
			if remedy = "to allow it: " + c.Argument(); c.Remove != nil {
				remedy += " in place of its --ro"
			}
		}
		fmt.Fprintf(os.Stderr, "%s %s; %s\n", yellow.on(os.Stderr, "cordon:"), what, remedy)
	}
	if len(hints) > maxHints {
		fmt.Fprintf(os.Stderr, "%s and %d more; to see them all, use learn in place of run\n", yellow.on(os.Stderr, "cordon:"), len(hints)-maxHints)
	}
}

func verb(operation refusal.Operation) string {
	switch operation {
	case refusal.Connect, refusal.Socket:
		return "connect to"
	case refusal.Listen:
		return "listen on"
	}
	return core.Escape(string(operation))
}

// brief keeps a sandbox's text from filling the screen.
func brief(text string) string {
	const most = 300
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most]) + "..."
	}
	return text
}

package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/core"
)

func (a *app) learnCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "learn [flags] -- COMMAND...",
		Short: "Run a command confined, and print the policy that it lacked",
		Long: `Run a command as confined as with run, and print a policy block for what it was
refused. Review the block, then add it to your config. The command's own output
goes to standard error, and the exit status is the command's.

Most commands stop at their first refusal, so it may take a few rounds. Each round
prints the command line for the next, and its block contains the earlier ones.`,
		Example: "  cordon learn -- make test\n  cordon learn --ro /opt/sdk -- make test > learned.toml",
	}
	flags, options, asJSON := addSpecFlags(cmd), addCommandFlags(cmd), addJSONFlag(cmd)
	options.stdout = os.Stderr
	cmd.RunE = func(cmd *cobra.Command, argv []string) error {
		return a.withHost(func(host *core.Host) error {
			lesson, err := host.Learn(cmd.Context(), flags.spec(), func(sandbox *core.Sandbox) error {
				if len(argv) == 0 {
					if argv = sandbox.DefaultCommand(); len(argv) == 0 {
						return errors.New("no command to learn from\n  name one, as in: cordon learn -- make")
					}
				}
				return options.run(sandbox, argv)
			})
			if err != nil {
				return err
			} else if len(argv) == 0 {
				return lesson.Err
			}
			status := report(lesson.Err)
			if err := printLesson(lesson, status, *asJSON); err != nil {
				return err
			}
			fmt.Fprintln(os.Stderr, "cordon: "+nextStep(lesson, os.Args))
			return quietExit(status)
		})
	}
	return cmd
}

func printLesson(lesson *core.Lesson, status int, asJSON bool) error {
	if !asJSON {
		_, err := fmt.Print(lesson.TOML())
		return err
	}
	return printJSON(struct {
		*core.Lesson
		Status int      `json:"status"`
		Grants []string `json:"grants"`
		Hosts  []string `json:"hosts"`
		TOML   string   `json:"toml"`
	}{lesson, status, append([]string{}, lesson.Policy.Grants...), append([]string{}, lesson.Policy.Hosts...), lesson.TOML()})
}

// nextStep says what to do with the block, given this process's arguments.
func nextStep(lesson *core.Lesson, args []string) string {
	var added []string
	for _, hint := range lesson.Hints {
		if c := hint.Change; c != nil {
			if added = append(added, c.Flag, c.Value); c.Remove != nil {
				args = withoutFlag(args, "--ro", strings.TrimSuffix(c.Remove.Value, ":ro"))
			}
		}
	}
	switch {
	case lesson.Err == nil:
		return "the command succeeded; review the block, add it to your config, and run with: -p " + lesson.Name
	case added == nil:
		return "the command failed, but of what it was refused there is nothing more to suggest"
	}
	words := slices.Insert(slices.Clone(args), slices.Index(args[1:], "learn")+2, added...)
	for i, word := range words {
		words[i] = core.Quote(word)
	}
	return "the command failed, and may have stopped at its first refusal; if the block looks right, learn the next with:\n  " + strings.Join(words, " ")
}

func withoutFlag(args []string, flag, value string) []string {
	for i, arg := range args {
		if arg == flag+"="+value {
			return slices.Concat(args[:i], args[i+1:])
		} else if arg == value && i > 0 && args[i-1] == flag {
			return slices.Concat(args[:i-1], args[i+1:])
		}
	}
	return args
}

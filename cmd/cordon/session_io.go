package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/core/session"
)

func (a *app) sessionSend() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "send [flags] [--] [TEXT]",
		Short: "Give text to a session's command, and press Enter",
		Long: `Give text to a session's command, and press Enter once. Without TEXT it is read from
standard input, up to 4 MiB. No part of it acts as a key or reaches tmux.`,
		Example: `  cordon session send --user alice 'Which tables are there?'
  cordon session send --user alice < prompt.md`,
		Args: cobra.MaximumNArgs(1),
	}
	noEnter, timeout := cmd.Flags().Bool("no-enter", false, "do not press Enter"), addTimeoutFlag(cmd)
	return a.forUser(cmd, func(sessions *session.Manager, user string, args []string) error {
		if len(args) == 0 {
			text, err := io.ReadAll(io.LimitReader(os.Stdin, session.MaxText+1))
			if err != nil {
				return err
			}
			args = []string{string(text)}
		}
		deliver := sessions.Send
		if *noEnter {
			deliver = sessions.Type
		}
		return within(*timeout, func(ctx context.Context) error { return deliver(ctx, user, args[0]) })
	})
}

// sessionReport is what capture and wait print as JSON.
type sessionReport struct {
	Screen     string `json:"screen,omitempty"`
	File       string `json:"file,omitempty"`
	ExitStatus *int   `json:"exit_status,omitempty"`
}

func (a *app) sessionCapture() *cobra.Command {
	cmd := &cobra.Command{Use: "capture", Short: "Print the text on a session's screen", Args: cobra.NoArgs}
	history, asJSON := cmd.Flags().Int("history", 0, "begin with up to `N` lines that have scrolled away"), addJSONFlag(cmd)
	return a.forUser(cmd, func(sessions *session.Manager, user string, _ []string) error {
		screen, err := sessions.Capture(context.Background(), user, *history)
		if err != nil {
			return err
		} else if *asJSON {
			return printJSON(sessionReport{Screen: screen})
		}
		_, err = fmt.Print(screen)
		return err
	})
}

// maxPrintedFile bounds what wait --print takes from a sandbox.
const maxPrintedFile = 64 << 20

func (a *app) sessionWait() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait",
		Short: "Wait for a session's exit, a pattern on its screen or a file",
		Long: `Wait for the session's command to end, and exit with its status. With --pattern or
--file, wait for that instead, and fail if the command ends first. A time-out leaves
the session as it is.`,
		Example: `  cordon session wait --user alice --file answer.md --print --timeout 5m
  cordon session wait --user alice --pattern '^Done'`,
		Args: cobra.NoArgs,
	}
	flags := cmd.Flags()
	flags.Bool("exit", false, "wait for the command to end (the default)")
	pattern := flags.String("pattern", "", "wait until the screen matches `REGEXP`, in which ^ and $ match at each line")
	file := flags.String("file", "", "wait for the finished file `NAME` in the exchange directory, and print its path")
	content := flags.Bool("print", false, "print that file's content instead, up to 64 MiB")
	timeout, asJSON := addTimeoutFlag(cmd), addJSONFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("exit", "pattern", "file")
	cmd.MarkFlagsMutuallyExclusive("print", "json")
	return a.forUser(cmd, func(sessions *session.Manager, user string, _ []string) error {
		if *content && !flags.Changed("file") {
			return errors.New("--print needs a file\n  name it with --file")
		}
		var report sessionReport
		err := within(*timeout, func(ctx context.Context) (err error) {
			switch {
			case flags.Changed("file"):
				report.File, err = sessions.WaitFile(ctx, user, *file)
			case flags.Changed("pattern"):
				var wanted *regexp.Regexp
				if wanted, err = regexp.Compile("(?m)" + *pattern); err != nil {
					return fmt.Errorf("--pattern: %w\n  put a backslash before a character that stands for itself", err)
				}
				report.Screen, err = sessions.WaitScreen(ctx, user, wanted)
			default:
				report.ExitStatus = new(int)
				*report.ExitStatus, err = sessions.WaitExit(ctx, user)
			}
			return err
		})
		switch {
		case err != nil:
		case *asJSON:
			err = printJSON(report)
		case *content:
			var text []byte
			if text, err = sessions.ReadFile(user, *file, maxPrintedFile); err == nil {
				_, err = os.Stdout.Write(text)
			}
		case report.File != "":
			_, err = fmt.Println(report.File)
		}
		if err == nil && report.ExitStatus != nil {
			return quietExit(*report.ExitStatus)
		}
		return err
	})
}

package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/core/session"
)

func (a *app) execCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exec [flags] [-- COMMAND...]",
		Short: "Run a command or a shell in a session's live sandbox",
		Long: `Run a command, or else a shell, in the sandbox of a user's running session. It has
that session's files, environment and network, and the exit status of cordon run.`,
		Example: `  cordon exec --user alice -- git status
  cordon exec --user alice`,
	}
	options := addCommandFlags(cmd)
	return a.forUser(cmd, func(sessions *session.Manager, user string, argv []string) error {
		go prepareForSignals()
		sandbox, err := sessions.Join(context.Background(), user)
		if err != nil {
			return err
		}
		if len(argv) == 0 {
			argv = session.Shell()
		}
		return nameLimits(sandbox, func() error { return options.run(sandbox, argv) })
	})
}

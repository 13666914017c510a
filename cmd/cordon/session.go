package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/core/session"
)

func (a *app) sessionCommands() []*cobra.Command {
	return []*cobra.Command{a.execCommand(), group("session", "Keep a user's sandbox running in tmux",
		a.sessionStart(), a.sessionList(), a.sessionAttach(), a.sessionSend(), a.sessionCapture(), a.sessionWait(), a.sessionStop())}
}

func (a *app) withSessions(use func(*session.Manager) error) error {
	return a.withHost(func(host *core.Host) error {
		sessions, err := session.New(host)
		if err != nil {
			return err
		}
		return use(sessions)
	})
}

// forUser completes a command that acts on one user's session.
func (a *app) forUser(cmd *cobra.Command, run func(sessions *session.Manager, user string, args []string) error) *cobra.Command {
	var user string
	addUserFlag(cmd, &user)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		return a.withSessions(func(sessions *session.Manager) error { return run(sessions, user, args) })
	}
	return cmd
}

// within runs wait with a context that ends after timeout, unless that is zero.
func within(timeout time.Duration, wait func(context.Context) error) error {
	if timeout < 0 {
		return errors.New("--timeout is negative\n  give a duration such as 90s, or 0 for none")
	} else if timeout == 0 {
		return wait(context.Background())
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), timeout, timeoutError(timeout))
	defer cancel()
	return wait(ctx)
}

func addTimeoutFlag(cmd *cobra.Command) *time.Duration {
	return cmd.Flags().Duration("timeout", 0, "give up with status 124 after `DURATION`, such as 90s or 5m")
}

func (a *app) sessionStart() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "start [flags] [-- COMMAND...]",
		Short: "Start a user's session unless it runs, and print its name",
		Long: `Start a user's session unless it runs, and print its name. The pane runs the
command, else the policy's, else a shell. It returns once that runs confined.`,
		Example: `  cordon session start --user alice -p agent
  tmux attach -t cordon-alice`,
	}
	flags, timeout, asJSON := addSpecFlags(cmd), addTimeoutFlag(cmd), addJSONFlag(cmd)
	replace := cmd.Flags().Bool("replace", false, "stop a running session that has another backend, policy or command")
	cmd.Flags().SetInterspersed(false)
	cmd.RunE = func(_ *cobra.Command, argv []string) error {
		return a.withSessions(func(sessions *session.Manager) error {
			return within(*timeout, func(ctx context.Context) error {
				info, err := sessions.Start(ctx, session.Request{Spec: flags.spec(), Command: argv, Replace: *replace})
				if err != nil {
					return err
				} else if *asJSON {
					return printJSON(info)
				}
				_, err = fmt.Println(info.Name)
				return err
			})
		})
	}
	return cmd
}

func (a *app) sessionList() *cobra.Command {
	cmd := &cobra.Command{Use: "ls", Short: "List the sessions", Args: cobra.NoArgs}
	asJSON := addJSONFlag(cmd)
	return a.forUser(cmd, func(sessions *session.Manager, user string, _ []string) (err error) {
		infos := []session.Info{{}}
		if user == "" {
			infos, err = sessions.List(context.Background())
		} else if infos[0], err = sessions.Get(context.Background(), user); errors.Is(err, session.ErrNotRunning) {
			infos, err = infos[:0], nil
		}
		if err != nil {
			return err
		} else if *asJSON {
			return printJSON(infos)
		}
		table := newTable()
		fmt.Fprintln(table, "USER\tNAME\tSTATE\tBACKEND\tAGE\tEXIT")
		for _, info := range infos {
			state, status := string(info.State), "-"
			if info.Stale {
				state += " (stale)"
			}
			if info.ExitStatus != nil {
				status = strconv.Itoa(*info.ExitStatus)
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%v\t%s\n", info.User, core.Escape(info.Name), state,
				cmp.Or(info.Backend, "-"), time.Since(info.Started).Round(time.Second), status)
		}
		return table.Flush()
	})
}

func (a *app) sessionAttach() *cobra.Command {
	cmd := &cobra.Command{Use: "attach", Short: "Show a session on this terminal, as tmux attach does", Args: cobra.NoArgs}
	readOnly := cmd.Flags().BoolP("read-only", "r", false, "watch without typing")
	return a.forUser(cmd, func(sessions *session.Manager, user string, _ []string) error {
		client, err := sessions.Attach(context.Background(), user, *readOnly)
		if err != nil {
			return err
		}
		client.Stdin, client.Stdout, client.Stderr = os.Stdin, os.Stdout, os.Stderr
		err = client.Run()
		if _, saidWhy := errors.AsType[*exec.ExitError](err); saidWhy {
			return quietExit(core.StatusFailed)
		}
		return err
	})
}

func (a *app) sessionStop() *cobra.Command {
	cmd := &cobra.Command{Use: "stop", Short: "End a session and everything in its sandbox", Args: cobra.NoArgs}
	grace := cmd.Flags().Duration("grace", session.DefaultGrace, "kill the command if it has not ended after `DURATION`")
	return a.forUser(cmd, func(sessions *session.Manager, user string, _ []string) error {
		return sessions.Stop(context.Background(), user, *grace)
	})
}

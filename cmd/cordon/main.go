// Command cordon runs commands confined. It holds flags, wiring and output; the
// work is done by package core.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	_ "github.com/cordon/cordon/cmd/cordon/internal/headstart"
	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/core/config"
	"github.com/cordon/cordon/internal/fds"
	"github.com/cordon/cordon/plugins/builtin"
)

func main() {
	builtin.Init()
	os.Exit(report(rootCommand().Execute()))
}

// extraCommands come from files behind a build tag.
var extraCommands []*cobra.Command

// app is what all commands share.
type app struct{ configFile string }

func rootCommand() *cobra.Command {
	a := &app{}
	root := &cobra.Command{
		Use:   "cordon",
		Short: "Run commands and coding agents confined, for many users on one host",
		Example: `  cordon run -- make test                     change this directory, and nothing else
  cordon run --allow-host github.com -- git fetch
  cordon why ~/.ssh/id_ed25519`,
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.PersistentFlags().StringVar(&a.configFile, "config", "", "read the config from `FILE`")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w\n  see: %s --help", err, cmd.CommandPath())
	})
	for _, commands := range []func() []*cobra.Command{
		a.runCommands, a.sessionCommands, a.profileCommands, a.planCommands, a.explainCommands, a.logCommands, a.hostCommands,
	} {
		root.AddCommand(commands()...)
	}
	root.AddCommand(extraCommands...)
	return root
}

// withHost opens a host for the length of one command.
func (a *app) withHost(use func(*core.Host) error) error {
	fds.KeepFromChildren(3) // after --keep-fd has looked at them
	cfg, err := config.Find(a.configFile)
	if err != nil {
		return err
	}
	host, err := core.Open(core.Options{Config: cfg, StopPlugins: true})
	if err != nil {
		return err
	}
	defer func() {
		if err := host.Close(); err != nil {
			report(err) // the command's own status stands
		}
	}()
	return use(host)
}

// group is a command that only holds others. Unlike cobra's, it refuses an unknown one.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}

// quietExit ends cordon with a status, when everything has been said.
type quietExit int

func (e quietExit) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// report prints an error and returns the status for it.
func report(err error) int {
	if status, ok := errors.AsType[quietExit](err); ok {
		return int(status)
	}
	if _, ran := errors.AsType[*core.ExitError](err); err != nil && !ran {
		lines := strings.Split(strings.TrimRight(err.Error(), "\n"), "\n")
		for i, line := range lines {
			lines[i] = core.Escape(strings.ReplaceAll(line, "\t", "  "))
		}
		fmt.Fprintln(os.Stderr, "cordon: "+strings.Join(lines, "\n"))
	}
	return core.ExitStatus(err)
}

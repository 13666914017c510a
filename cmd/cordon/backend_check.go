package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/sdk/conformance"
)

func (a *app) backendCheckCommands() []*cobra.Command {
	var options conformance.Options
	cmd := &cobra.Command{
		Use:   "check NAME",
		Short: "Test that a backend holds the features that it claims",
		Long: "Runs the conformance kit: real confined processes, on scratch files and servers of its own.\n" +
			"The status is 0 if every claimed feature holds, 1 if one does not, and 125 if nothing could be checked.",
		Example: "  cordon backend check landlock\n  cordon backend check bwrap+landlock --only network-off",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("name one backend to check\n  they are listed by: cordon backend ls")
			}
			return nil
		},
	}
	asJSON := addJSONFlag(cmd)
	cmd.Flags().StringVar(&options.Only, "only", "", "run just the cases whose name contains `TEXT`")
	cmd.Flags().StringVar(&options.Scratch, "scratch", "", "make the scratch files in `DIR` instead of /tmp")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.withHost(func(host *core.Host) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			options.Cordon, options.Backend = host.Options().Binary, args[0]
			options.PluginDirs, options.Plugins = pluginSettings(host)
			checked, err := conformance.Run(ctx, options)
			if ctx.Err() != nil {
				return errors.New("the check was interrupted")
			} else if err != nil {
				return err
			}
			return printCheck(checked, *asJSON)
		})
	}
	return []*cobra.Command{cmd}
}

// pluginSettings is the part of the operator's config that the kit's own takes over.
func pluginSettings(host *core.Host) (dirs []string, plugins map[string]conformance.Plugin) {
	cfg := host.Options().Config
	plugins = map[string]conformance.Plugin{}
	for name, plugin := range cfg.Plugins {
		plugins[name] = conformance.Plugin(plugin)
	}
	return host.PluginDirs(), plugins
}

func printCheck(checked conformance.Report, asJSON bool) (err error) {
	if asJSON {
		err = printJSON(checked)
	} else {
		_, err = fmt.Print(checked)
	}
	if failure := checked.Err(); failure != nil && err == nil {
		report(failure)
		return quietExit(1)
	}
	return err
}

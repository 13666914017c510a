package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/core/mcpcheck"
)

func (a *app) profileCommands() []*cobra.Command {
	return []*cobra.Command{group("profile", "Make, list, check and remove the users' homes",
		a.profileEnsureCommand(), a.profileListCommand(), a.profileCheckCommand(), a.profileRemoveCommand())}
}

func (a *app) profileEnsureCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "ensure", Short: "Make a profile, bring it in line with the policy, and print its path", Args: cobra.NoArgs,
		Example: "  cordon profile ensure --user alice -p agent",
	}
	flags, asJSON := addSpecFlags(cmd), addJSONFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		return a.withHost(func(host *core.Host) error {
			profile, err := host.EnsureProfile(flags.spec())
			if err != nil {
				return err
			} else if *asJSON {
				return printJSON(profile)
			}
			_, err = fmt.Println(profile.Path)
			return err
		})
	}
	return cmd
}

func (a *app) profileListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "ls", Short: "List the profiles", Args: cobra.NoArgs, Example: "  cordon profile ls --json"}
	asJSON := addJSONFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		return a.withHost(func(host *core.Host) error {
			profiles, err := host.Profiles()
			if err != nil {
				return err
			} else if *asJSON {
				return printJSON(profiles)
			}
			table := newTable()
			fmt.Fprintln(table, "USER\tSTATE\tPOLICY\tSKILLS\tPATH")
			for _, p := range profiles {
				fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%s\n", p.User, map[bool]string{true: "live", false: "idle"}[p.Live],
					core.Escape(cmp.Or(strings.Join(p.Policies, ","), "-")), len(p.Skills), core.Escape(p.Path))
			}
			return table.Flush()
		})
	}
	return cmd
}

func (a *app) profileCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "check", Short: "Try the policy's skills and MCP servers inside a sandbox", Args: cobra.NoArgs,
		Long: `Start each curated MCP server inside a sandbox, list its tools, and read each skill.
The exit status is 1 if a server, a skill or one of require_tools is missing, and
125 if the sandbox could not start.`,
		Example: "  cordon profile check --user alice\n  cordon profile check --fresh -p agent",
	}
	flags, asJSON := addSpecFlags(cmd), addJSONFlag(cmd)
	var options mcpcheck.Options
	cmd.Flags().BoolVar(&options.Fresh, "fresh", false, "use a throw-away profile")
	cmd.Flags().DurationVar(&options.Timeout, "timeout", mcpcheck.DefaultTimeout, "give the servers `DURATION` to answer")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.withHost(func(host *core.Host) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM) // so that a throw-away profile goes
			defer stop()
			found, failure := mcpcheck.Check(ctx, host, flags.spec(), options)
			if found == nil {
				return failure
			}
			show := printProfileCheck
			if *asJSON {
				show = printJSON
			}
			if err := show(found); err != nil || failure == nil {
				return err
			}
			report(failure)
			return quietExit(1)
		})
	}
	return cmd
}

func printProfileCheck(found *mcpcheck.Report) error {
	verdict := func(problem string) string {
		if problem != "" {
			return red.on(os.Stdout, "FAIL")
		}
		return green.on(os.Stdout, "ok  ")
	}
	for _, skill := range found.Skills {
		fmt.Printf("%s  skill %s\n", verdict(skill.Problem), core.Escape(skill.Path))
	}
	for _, server := range found.Servers {
		fmt.Printf("%s  server %s\n", verdict(server.Problem), core.Escape(server.Name))
		for _, tool := range server.Tools {
			fmt.Printf("        %s\n", core.Escape(tool))
		}
	}
	if len(found.Skills)+len(found.Servers) == 0 {
		fmt.Println(verdict("") + "  the sandbox starts; its policy has no skill and no MCP server")
	}
	return nil
}

func (a *app) profileRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rm --user ID", Short: "Delete a profile with all its files", Args: cobra.NoArgs,
		Example: "  cordon profile rm --user alice",
	}
	var user string
	addUserFlag(cmd, &user)
	cmd.RunE = func(*cobra.Command, []string) error {
		if user == "" {
			return errors.New("no user is named\n  name one with --user; see: cordon profile ls")
		}
		return a.withHost(func(host *core.Host) error { return host.RemoveProfile(user) })
	}
	return cmd
}

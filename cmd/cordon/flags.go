package main

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/core/config"
)

// specFlags are the flags that say which sandbox is meant.
type specFlags struct {
	core.Spec
	readable, writable []string
}

func addSpecFlags(cmd *cobra.Command) *specFlags {
	s := &specFlags{}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVarP(&s.Policies, "policy", "p", nil, "apply the policy `NAME` (may repeat)")
	addUserFlag(cmd, &s.User)
	flags.StringVar(&s.Policy.Backend, "backend", "", "confine with the backend `NAME`")
	flags.StringVarP(&s.Dir, "directory", "C", "", "start in `DIR`")
	flags.StringArrayVar(&s.readable, "ro", nil, "grant reading `PATH`")
	flags.StringArrayVar(&s.writable, "rw", nil, "grant reading and writing `PATH`")
	flags.StringArrayVar(&s.Policy.Deny, "deny", nil, "close `PATH`, or a glob, beneath a grant")
	flags.StringArrayVar(&s.Policy.Private, "private", nil, "close `PATH` against every grant")
	flags.StringArrayVar(&s.Policy.Own, "own", nil, "open `PATH[:ro]` inside a private directory")
	flags.StringArrayVar(&s.Policy.Env, "env", nil, "pass on or set the variable `NAME[=VALUE]`")
	flags.StringArrayVar(&s.Policy.Hosts, "allow-host", nil, "allow connections to `HOST[:PORT]`")
	flags.StringArrayVar(&s.Policy.Sockets, "allow-socket", nil, "allow connections to the unix socket `PATH`")
	_ = cmd.RegisterFlagCompletionFunc("policy", func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		cfg, _ := config.Find(cmd.Flag("config").Value.String())
		return cfg.PolicyNames(), cobra.ShellCompDirectiveNoFileComp
	})
	return s
}

func (s *specFlags) spec() core.Spec {
	spec := s.Spec
	spec.Policy.Grants = slices.Concat(withSuffix(s.readable, ":ro"), withSuffix(s.writable, ":rw"))
	return spec
}

func withSuffix(paths []string, suffix string) []string {
	grants := make([]string, len(paths))
	for i, path := range paths {
		grants[i] = path + suffix
	}
	return grants
}

// addUserFlag refuses an empty id: `--user "$ID"` with ID unset must not run as
// the default user, whose policy grants the working directory.
func addUserFlag(cmd *cobra.Command, user *string) {
	cmd.Flags().Func("user", "act for the user `ID`", func(id string) error {
		if *user = id; id == "" {
			return errors.New("the id is empty")
		}
		return nil
	})
}

func addJSONFlag(cmd *cobra.Command) *bool { return cmd.Flags().Bool("json", false, "print JSON") }

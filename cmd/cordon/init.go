package main

import (
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/core"
	"github.com/cordon/cordon/core/config"
)

func (a *app) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "init",
		Short:   "Write a commented config, and print its path",
		Long:    "Write a commented config where cordon looks for one, and print its path.\nA file that exists is never replaced.",
		Example: "  cordon init\n  cordon init --config /etc/cordon/config.toml",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			path := cmp.Or(a.configFile, os.Getenv("CORDON_CONFIG"))
			if path == "" {
				path = config.Places(os.Getenv)[0]
				// Only one config is read, so an empty one would switch off the machine's rules.
				if inForce, err := config.Find(""); err != nil {
					return err
				} else if inForce.Source.File != "" && inForce.Source.File != path {
					return fmt.Errorf("%s is in force, and a new config would hide it\n  edit that one, or copy it to %s", inForce.Source.File, path)
				}
			}
			if err := config.Create(path); err != nil {
				return err
			}
			_, err := fmt.Println(core.Escape(path))
			return err
		},
	}
}

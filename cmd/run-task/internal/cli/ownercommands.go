package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

type ownerOptions struct{}

func (o *options) ownerFlags(*pflag.FlagSet) {}

func (a *app) ownerCommands() []*cobra.Command { return nil }

// onEnd hands a finished batch's summary to --on-end.
func (a *app) onEnd(summary string, status int) {}

// applyDefaults gives the flags that were left out their values from the environment and the configuration files.
func (a *app) applyDefaults(cmd *cobra.Command) error { return nil }

package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

type ownerOptions struct{}

func (o *options) ownerFlags(*pflag.FlagSet) {}

func (a *app) ownerCommands() []*cobra.Command { return nil }

package cli

import "github.com/spf13/cobra"

func (a *app) runnerCommands() []*cobra.Command { return nil }

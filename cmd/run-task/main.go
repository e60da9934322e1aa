// Command run-task runs one task, or a file of them, on a batch cluster or on this machine.
package main

import (
	"os"

	"github.com/gridexec/gridexec/cmd/run-task/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }

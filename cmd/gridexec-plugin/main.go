// Command gridexec-plugin is the executor as a go-plugin plugin, for a workflow runner to start.
package main

import (
	"fmt"
	"os"

	"github.com/gridexec/gridexec/internal/version"
	"github.com/gridexec/gridexec/plugin"
)

func main() {
	if len(os.Args) == 2 && os.Args[1] == "--version" {
		fmt.Println(version.Line("gridexec-plugin"))
		return
	}
	plugin.Serve()
}

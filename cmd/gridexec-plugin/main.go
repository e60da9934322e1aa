// Command gridexec-plugin is the executor as a go-plugin plugin, for a workflow runner to start.
package main

import "github.com/gridexec/gridexec/plugin"

func main() { plugin.Serve() }

// Empanel puts a git change before a panel of independent AI reviewers.
package main

import (
	"os"

	"github.com/empanel-dev/empanel/cmd/empanel/internal/cli"
	"github.com/empanel-dev/empanel/plugins"
)

func main() {
	os.Exit(cli.Main(plugins.Init()))
}

package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/empanel-dev/empanel/sdk/proto"
)

// version is set by the release build. Any other takes what the Go toolchain recorded.
var version string

func versionText() string {
	name := version
	if info, ok := debug.ReadBuildInfo(); ok && name == "" {
		name = info.Main.Version
	}
	return fmt.Sprintf("%s (plugin protocol %d, %s, %s/%s)",
		name, proto.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Example: "  empanel version", Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) { fmt.Println("empanel", versionText()) },
	}
}

// Package plugins lists the built-in executors, reviewers and stages, and lets a program serve
// them by starting itself again. They cross the same RPC boundary as any other plugin.
package plugins

import (
	"fmt"
	"os"

	"github.com/empanel-dev/empanel/plugins/acp"
	"github.com/empanel-dev/empanel/plugins/api"
	"github.com/empanel-dev/empanel/plugins/checks"
	"github.com/empanel-dev/empanel/plugins/claude"
	"github.com/empanel-dev/empanel/plugins/codex"
	"github.com/empanel-dev/empanel/plugins/command"
	"github.com/empanel-dev/empanel/plugins/pi"
	"github.com/empanel-dev/empanel/plugins/prompt"
	"github.com/empanel-dev/empanel/plugins/relay"
	"github.com/empanel-dev/empanel/plugins/script"
	"github.com/empanel-dev/empanel/sdk"
)

var builtins = map[string]func() sdk.Plugin{
	"acp":     func() sdk.Plugin { return acp.New() },
	"api":     func() sdk.Plugin { return api.New() },
	"checks":  func() sdk.Plugin { return checks.New() },
	"claude":  func() sdk.Plugin { return claude.New() },
	"codex":   func() sdk.Plugin { return codex.New() },
	"command": func() sdk.Plugin { return command.New() },
	"gemini":  func() sdk.Plugin { return acp.Gemini() },
	"pi":      func() sdk.Plugin { return pi.New() },
	"prompt":  func() sdk.Plugin { return prompt.New() },
	"relay":   func() sdk.Plugin { return relay.New() },
	"script":  func() sdk.Plugin { return script.New() },

	// These are what `plugin: command` means on a stage.
	"context-command": func() sdk.Plugin { return command.Context() },
	"filter-command":  func() sdk.Plugin { return command.Filter() },
}

const serveArg = "serve-builtin-plugin"

// Init must be the first call in main. In a process that was started to serve a plugin it does so
// and never returns. In any other it returns the command for each plugin, for pipeline.Request.
func Init() map[string][]string {
	if len(os.Args) == 3 && os.Args[1] == serveArg && builtins[os.Args[2]] != nil {
		sdk.Serve(builtins[os.Args[2]]())
		os.Exit(0)
	}
	self, err := os.Executable()
	if err != nil {
		fmt.Fprintln(os.Stderr, "the built-in plugins cannot be started:", err)
		os.Exit(2)
	}
	commands := map[string][]string{}
	for name := range builtins {
		commands[name] = []string{self, serveArg, name}
	}
	return commands
}

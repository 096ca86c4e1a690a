package cli

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/empanel-dev/empanel/cmd/empanel/internal/mcpserver"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

func (a *app) mcpCommand() *cobra.Command {
	t := tools{app: a}
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Serve review, list, ask and dismiss to a coding agent, over MCP",
		Long: `Speak the Model Context Protocol on stdin and stdout, for the repository that it is started in.
An agent starts this itself. The flags apply to every call, and the config is read anew for each.`,
		Example: "  claude mcp add empanel -- empanel mcp\n  codex mcp add empanel -- empanel mcp --pipeline team",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if interactive() {
				say("This is for an agent to start; see `empanel mcp --help`. Ctrl-D ends it.")
			}
			protocol := os.Stdout
			os.Stdout = os.Stderr // A stray print would break the stream.
			commands := mcpserver.Commands{Review: t.review, List: t.list, Ask: t.ask, Dismiss: t.dismiss}
			return mcpserver.Serve(cmd.Context(), versionText(), commands, os.Stdin, protocol)
		},
	}
	t.config.register(cmd)
	return cmd
}

// tools are the commands as the MCP server calls them.
type tools struct {
	app    *app
	config configFlags
}

// review never falls back to the checks that need no model: an agent would take that for a review.
func (t *tools) review(ctx context.Context, in mcpserver.Review, events mcpserver.Events) (*pipeline.Result, error) {
	f := &reviewFlags{config: t.config, plan: in.Plan, incremental: in.Incremental}
	f.target.Target = snapshot.Target{
		Base: in.Base, Head: in.Head, Commit: in.Commit, Staged: in.Staged, Existing: in.Whole,
	}
	f.config.pipeline = cmp.Or(in.Pipeline, f.config.pipeline)
	snap, err := t.app.take(ctx, f.target, in.Paths, nil)
	if err != nil {
		return nil, err
	}
	defer snap.Close()
	request, err := t.app.reviewRequest(ctx, f, snap, nil)
	if err != nil {
		return nil, err
	}
	request.Events = events
	return pipeline.Run(ctx, request)
}

func (t *tools) list(ctx context.Context) (*pipeline.Result, error) {
	root, err := workTree(ctx)
	if err != nil {
		return nil, err
	}
	return t.app.lastReview(root)
}

func (t *tools) ask(ctx context.Context, in mcpserver.Ask, events mcpserver.Events) (string, error) {
	root, err := workTree(ctx)
	if err != nil {
		return "", err
	}
	finding, err := t.app.findFinding(root, in.ID)
	if err != nil {
		return "", err
	}
	text, _, err := t.app.askAbout(ctx, &reviewFlags{config: t.config}, root, finding, in.Question, events)
	return text, err
}

func (t *tools) dismiss(ctx context.Context, in mcpserver.Dismiss) (string, error) {
	root, err := workTree(ctx)
	if err != nil {
		return "", err
	}
	return t.app.dismiss(ctx, root, in.ID, in.Reason, false)
}

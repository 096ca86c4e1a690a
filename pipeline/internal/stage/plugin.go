package stage

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/launch"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
)

// askPlugin makes the one request of a stage whose staff is OnePlugin. The value counts only if it succeeded.
func askPlugin[T any](ctx context.Context, w *Work, request stageRequest[T]) (value T) {
	plugin := w.Caller.Plugin(w.Plugin, w.Timeout, "the stage did not finish")
	defer plugin.Close()
	snap := w.Pipeline.Change.Snapshot
	in := sdk.Change{Base: snap.BaseCommit, Head: snap.HeadCommit, Branch: snap.Branch, Options: w.Plugin.Config}
	for _, i := range w.Files {
		in.Files = append(in.Files, w.Pipeline.Change.Files[i].File)
	}
	plugin.Do(ctx, func(ctx context.Context, process *launch.Plugin) (err error) {
		in.Root, err = w.root(ctx)
		switch {
		case err != nil, !w.Plugin.Capabilities.Checkout:
		case w.Pipeline.Gate:
			// A script or a CODEOWNERS file in the head would let the change drop its own findings.
			in.Checkout = filepath.Join(process.Scratch, "repo")
			err = snap.Tip.Export(ctx, in.Checkout)
		default:
			var release func()
			if in.Checkout, release, err = snap.Checkout(ctx); err == nil {
				defer release()
			}
		}
		if err == nil {
			value, err = request(process.Client, ctx, in)
		}
		return err
	})
	return value
}

// root returns the copy that the unit's plugin reads. A program may walk it, so it must hold the head alone. Built-in
// plugins that start none open only the files that they are given, and share the agents' copy to spare a second.
func (w *Work) root(ctx context.Context) (string, error) {
	c := w.Pipeline.Change
	moved := func(f snapshot.File) bool { return strings.Contains(strings.ToLower(f.Path), snapshot.BaseFolder) }
	if w.Plugin.BuiltIn && !w.Plugin.Capabilities.Checkout && !slices.ContainsFunc(c.Files, moved) {
		return c.Snapshot.AgentRoot(ctx)
	}
	return c.Snapshot.Root(ctx)
}

// stageRequest has the form of a method expression of the client.
type stageRequest[T any] func(*sdk.Client, context.Context, sdk.Change) (T, error)

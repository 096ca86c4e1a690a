package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
)

// targetFlags choose the change.
type targetFlags struct {
	snapshot.Target
	patchFile string
}

func (f *targetFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.Base, "base", "", "review since the merge base with `REF`, in place of the default branch")
	flags.StringVar(&f.Head, "head", "", "review commits only, up to `REF`")
	flags.StringVar(&f.Commit, "commit", "", "review the one commit `REV`")
	flags.BoolVar(&f.Staged, "staged", false, "review what is staged")
	flags.StringVar(&f.patchFile, "patch", "", "review the patch in `FILE` laid over HEAD; - is stdin")
}

// read gives the target that the flags and paths name.
func (f *targetFlags) read(ctx context.Context, paths []string) (target snapshot.Target, err error) {
	target = f.Target
	if target.Dir, target.Paths = ".", paths; f.patchFile == "" {
		return target, nil
	}
	// The snapshot refuses a patch past this size.
	if target.Patch, err = readInput(ctx, f.patchFile, 64<<20); err != nil {
		return target, fmt.Errorf("--patch: %w", err)
	}
	return target, nil
}

// take takes the snapshot. The files that the run itself writes are left out of it.
func (a *app) take(ctx context.Context, f targetFlags, paths, written []string) (*snapshot.Snapshot, error) {
	target, err := f.read(ctx, paths)
	if err != nil {
		return nil, err
	}
	target.StateDir, target.Ignore = a.stateDir, written
	return snapshot.Take(ctx, target)
}

// configFlags choose the pipeline and who runs it.
type configFlags struct {
	file, pipeline string
	agent          config.Agent
}

func (f *configFlags) register(cmd *cobra.Command) {
	registerConfigFile(cmd, &f.file)
	cmd.Flags().StringVar(&f.pipeline, "pipeline", "",
		"run the preset `NAME` (default, quick, team, deep, bare, checks) or .empanel/NAME.yaml")
	registerAgent(cmd, &f.agent)
}

func registerConfigFile(cmd *cobra.Command, file *string) {
	cmd.Flags().StringVar(file, "config", "", "read `FILE` in place of the repository's .empanel.yaml")
}

func registerAgent(cmd *cobra.Command, agent *config.Agent) {
	flags := cmd.Flags()
	flags.StringVar(&agent.Executor, "executor", "", "call the model through the executor `NAME`, such as pi or api")
	flags.StringVar(&agent.Model, "model", "", "use the model `PROVIDER/ID`")
	flags.StringVar(&agent.Thinking, "thinking", "", "think at `LEVEL`: off, minimal, low, medium, high, xhigh or max")
}

// configOptions says where the layers of config are. The root is the repository's, or "" outside one.
func (a *app) configOptions(f configFlags, root string) config.Options {
	dir, _ := os.Getwd()
	return config.Options{Dir: dir, File: f.file, Pipeline: f.pipeline, UserDir: a.userDir,
		Root: root, StateDir: a.stateDir, Env: os.Environ(), Flags: f.agent, Builtins: a.builtins}
}

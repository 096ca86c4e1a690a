package cli

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/loop"
)

func (a *app) loopCommand() *cobra.Command {
	var f configFlags
	var input string
	var restart bool
	cmd := &cobra.Command{
		Use:   "loop --input FILE",
		Short: "Take one turn of the review loop, for a coding agent that makes the fixes",
		Long: `Review, triage and say what to fix next. It edits no code. ` +
			`Whatever happens, stdout holds one JSON object.

Exit codes: 0 clean; 1 fix_required; 3 blocked; 5 user_decision_required; 130 interrupted.`,
		Example: "  empanel loop --input request.json\n  empanel loop --input - --restart < request.json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if input == "" {
				return errors.New("--input is missing; name a JSON file, or - for stdin")
			}
			data, err := readInput(cmd.Context(), input, loop.MaxInput)
			if err != nil {
				return fmt.Errorf("--input: %w", err)
			}
			host := a.loopHost(f, restart)
			if path, err := filepath.Abs(input); err == nil {
				host.Ignore = []string{path}
			}
			return answerLoop(loop.Enter(cmd.Context(), host, data))
		},
	}
	f.register(cmd)
	cmd.Flags().StringVar(&input, "input", "", "read the request from `FILE`; - is stdin")
	cmd.Flags().BoolVar(&restart, "restart", false, "archive the loop's state and start anew")
	return cmd
}

func (a *app) loopHost(f configFlags, restart bool) loop.Host {
	request := pipeline.Request{Builtins: a.builtins, StateDir: a.stateDir, Log: a.log, Events: a.progress()}
	return loop.Host{Request: request, Config: a.configOptions(f, ""), Restart: restart}
}

// answerLoop prints the result and returns its exit code.
func answerLoop(result loop.Result) error {
	if err := printJSON(result); err != nil {
		complain(err)
		return exitIncomplete
	}
	return loopExit(result.Status)
}

func loopExit(status loop.Status) error {
	return map[loop.Status]error{
		loop.FixRequired: exitFindings, loop.Blocked: exitIncomplete, loop.UserDecisionRequired: exitDecision,
	}[status]
}

package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/report"
)

func (a *app) showCommand() *cobra.Command {
	var f outputFlags
	var calls, dropped bool
	var call int
	cmd := &cobra.Command{
		Use:   "show [RUN]",
		Short: "Show a saved run, its calls, or why its findings were dropped",
		Long: `Show a saved run in any format. RUN is an id or a part of one; the default is this repository's last.
The exit code is 3 if that run was incomplete.`,
		Example: `  empanel show
  empanel show --format html --output review.html
  empanel show --dropped
  empanel show --calls
  empanel show --call 3`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.check(cmd.Context()); err != nil {
				return err
			}
			run, err := a.findRun(cmd.Context(), strings.Join(args, ""))
			if err != nil {
				return err
			}
			one := cmd.Flags().Changed("call")
			switch {
			case (one || calls || dropped) && (f.file != "" || f.format != "text" && (!one || f.format != "json")):
				return errors.New("--calls, --call and --dropped print text to stdout, and only --call takes " +
					"--format json; for their data in a file, use `empanel show --format json --output FILE`")
			case one:
				return a.showCall(run, call, f.format == "json")
			case calls:
				return listCalls(run)
			case dropped:
				return report.Dropped(os.Stdout, run, colorful(os.Stdout))
			}
			out, err := a.openOutput(&f)
			if err != nil {
				return err
			}
			if err := out.finish(run); err != nil || run.Status != pipeline.Incomplete {
				return err
			}
			return exitIncomplete
		},
	}
	f.registerReports(cmd)
	cmd.Flags().BoolVar(&calls, "calls", false, "list each call to a model or plugin, with a number for --call")
	cmd.Flags().IntVar(&call, "call", 0, "show the exact prompt, answer and diagnostics of call `N`")
	cmd.Flags().BoolVar(&dropped, "dropped", false, "show the dropped findings whole, each with its reason")
	cmd.Flags().BoolVar(&f.unfold, "unfold", false, "show low findings whole, and not as one line each")
	cmd.MarkFlagsMutuallyExclusive("calls", "call", "dropped")
	return cmd
}

func listCalls(run *pipeline.Result) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "N\tLABEL\tPURPOSE\tATTEMPT\tENDED\tTIME\tSPENT")
	for i, e := range run.Executions {
		label, spent := e.Label, report.SpentBy(e)
		if e.Shard > 0 {
			label += fmt.Sprint(", part ", e.Shard)
		}
		if e.Cached {
			spent = "saved from an earlier run"
		}
		elapsed := (time.Duration(e.DurationMS) * time.Millisecond).Round(100 * time.Millisecond)
		fmt.Fprintf(table, "%d\t%s\t%s\t%d\t%s\t%s\t%s\n",
			i+1, report.Line(label), e.Purpose, e.Attempt, e.StopReason, elapsed, spent)
	}
	if run.Scripted {
		fmt.Fprintln(table, "The answers were scripted.")
	}
	fmt.Fprintf(table, "For one of them: empanel show %s --call N\n", run.RunID)
	return table.Flush()
}

func (a *app) showCall(run *pipeline.Result, n int, asJSON bool) error {
	if n < 1 || n > len(run.Executions) {
		return fmt.Errorf("there is no call %d, as this run made %d; --calls lists them", n, len(run.Executions))
	}
	e := run.Executions[n-1]
	text := func(id string) string {
		saved, err := pipeline.LoadText(a.stateDir, id)
		if err != nil && id != "" {
			return "(no longer in the state folder)"
		}
		return saved
	}
	whole := struct {
		pipeline.Execution
		Scripted bool   `json:"scripted"`
		System   string `json:"system,omitempty"`
		Prompt   string `json:"prompt,omitempty"`
		Answer   string `json:"answer,omitempty"`
	}{Execution: e, Scripted: run.Scripted}
	diagnostics, err := json.MarshalIndent(whole, "", "  ")
	if whole.System, whole.Prompt, whole.Answer = text(e.SystemID), text(e.PromptID), text(e.AnswerID); asJSON {
		return printJSON(whole)
	}
	for _, part := range [][2]string{
		{"diagnostics", string(diagnostics)},
		{"system prompt", whole.System}, {"prompt", whole.Prompt}, {"answer", whole.Answer},
	} {
		fmt.Printf("===== %s\n%s\n\n", part[0], report.Printable(cmp.Or(part[1], "(none)")))
	}
	return err
}

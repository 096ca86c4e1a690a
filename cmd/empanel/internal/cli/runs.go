package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
)

// savedRuns yields the readable runs of the repository at root, or of all if that is "", newest first.
func (a *app) savedRuns(root string) iter.Seq[*pipeline.Result] {
	return func(yield func(*pipeline.Result) bool) {
		ids, err := pipeline.Runs(a.stateDir)
		if err != nil {
			complain(err)
		}
		for _, id := range ids {
			if run, err := pipeline.LoadRun(a.stateDir, id); err != nil {
				complain(err)
			} else if (root == "" || run.Change.Dir == root) && !yield(run) {
				return
			}
		}
	}
}

// findRun takes an id or a part that only one has. With none it gives the last run of this
// repository, or outside one the last of all.
func (a *app) findRun(ctx context.Context, part string) (*pipeline.Result, error) {
	if part == "" {
		root, _ := snapshot.TopLevel(ctx, ".")
		for run := range a.savedRuns(root) {
			return run, nil
		}
		return nil, errors.New("no run is saved for this repository; " +
			"run `empanel review` first, or see those of others with `empanel runs --all`")
	}
	ids, err := pipeline.Runs(a.stateDir)
	ids = slices.DeleteFunc(ids, func(id string) bool { return !strings.Contains(id, part) })
	switch {
	case err != nil:
		return nil, err
	case len(ids) == 0:
		return nil, fmt.Errorf("no saved run has %q in its id; `empanel runs --all` lists them", part)
	case len(ids) > 1:
		return nil, fmt.Errorf("%d saved runs have %q in their id; give more of the one that you mean, "+
			"from `empanel runs --all`", len(ids), part)
	}
	return pipeline.LoadRun(a.stateDir, ids[0])
}

type runRow struct {
	RunID     string          `json:"run_id"`
	StartedAt time.Time       `json:"started_at"`
	Status    pipeline.Status `json:"status"`
	Scripted  bool            `json:"scripted"`
	Pipeline  string          `json:"pipeline"`
	Findings  int             `json:"findings"`
	Usage     sdk.Usage       `json:"usage"`
	Change    pipeline.Change `json:"change"`
	spent     string
}

func (a *app) runsCommand() *cobra.Command {
	var all bool
	var limit int
	var format textOrJSON
	cmd := &cobra.Command{
		Use:     "runs",
		Short:   "List this repository's saved runs, newest first",
		Example: "  empanel runs\n  empanel runs --all --limit 100 --format json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var root string
			if !all {
				root, _ = snapshot.TopLevel(cmd.Context(), ".")
			}
			rows := []runRow{}
			for r := range a.savedRuns(root) {
				rows = append(rows, runRow{r.RunID, r.StartedAt, r.Status, r.Scripted, r.Pipeline, len(r.Findings),
					r.Usage, r.Change, report.SpentBy(r.Executions...)})
				if len(rows) == limit {
					break
				}
			}
			if format.json {
				return printJSON(rows)
			}
			return printRuns(rows, root == "")
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "list the runs of every repository")
	cmd.Flags().IntVar(&limit, "limit", 20, "list at most `N` runs; 0 is all")
	format.register(cmd, "the list")
	return cmd
}

func printRuns(rows []runRow, withDir bool) error {
	if len(rows) == 0 {
		fmt.Println("No run is saved here. Try `empanel review`, or `empanel runs --all`.")
		return nil
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "RUN\tRESULT\tPIPELINE\tSPENT\tCHANGE")
	for _, r := range rows {
		result, change := strings.ToUpper(string(r.Status)), r.Change.Description
		if r.Status == pipeline.Complete {
			result = fmt.Sprint(r.Findings, " found")
		}
		if r.Scripted {
			result += " (scripted)"
		}
		if withDir {
			change = r.Change.Dir + ": " + change
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", report.Line(r.RunID), report.Line(result),
			report.Line(r.Pipeline), r.spent, report.Line(change))
	}
	return table.Flush()
}

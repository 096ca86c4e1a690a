package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/access"
	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/settings"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/forge"
	"github.com/empanel-dev/empanel/pipeline/report"
)

// worth is what the reviews of a period have cost, and what became of their findings.
type worth struct {
	Version int         `json:"version"`
	Since   string      `json:"since"`
	Until   string      `json:"until"`
	Repos   []repoWorth `json:"repositories"`
	// Unread says what could not be read, and so is missing.
	Unread []string `json:"unread"`
}

type repoWorth struct {
	Forge string `json:"forge"`
	Repo  string `json:"repo"`
	forge.Tally
	By map[string]*forge.Tally `json:"reviewers"`
}

func reportCommand() *cobra.Command {
	var file, since, until, format string
	cmd := &cobra.Command{
		Use:   "report [OWNER/NAME...]",
		Short: "Show what the reviews have cost, and what became of their findings",
		Long: `Show, for each repository and reviewer, the reviews of a period, their cost, and how many of the findings
that they first raised were fixed, dismissed, overridden or merged as they were. The figures are read from
the pull requests, so this needs the forges' tokens and no Temporal. A name may be a glob.

It exits 3 if a repository or request could not be read.`,
		Example: `  empanel-server report
  empanel-server report --since 2026-11-01 --until 2026-11-30 --format json acme/shop`,
		RunE: func(cmd *cobra.Command, only []string) error {
			today := time.Now().UTC()
			w := worth{Version: 1, Since: cmp.Or(since, today.AddDate(0, 0, -29).Format(time.DateOnly)),
				Until: cmp.Or(until, today.Format(time.DateOnly)), Repos: []repoWorth{}, Unread: []string{}}
			first, firstErr := time.Parse(time.DateOnly, w.Since)
			last, lastErr := time.Parse(time.DateOnly, w.Until)
			if firstErr != nil || lastErr != nil || last.Before(first) {
				return errors.New("--since and --until take days such as 2026-11-01, the earlier one first")
			} else if format != "text" && format != "json" {
				return fmt.Errorf("--format %q is not one of text and json", format)
			}
			s, err := settings.Load(file)
			if err != nil {
				return err
			}
			forges, err := access.Load(s)
			if err != nil {
				return err
			}
			for _, name := range s.Names() {
				w.addForge(cmd.Context(), forges, name, only, first, last)
			}
			return w.write(cmd.OutOrStdout(), format)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&file, "settings", "empanel-server.yaml", "the server's settings `FILE`")
	flags.StringVar(&since, "since", "", "the first `DAY`, in UTC; by default, the period is the last 30 days")
	flags.StringVar(&until, "until", "", "the last `DAY`, in UTC; by default, today")
	flags.StringVar(&format, "format", "text", "text or json")
	return cmd
}

func (w *worth) note(err error) {
	if err != nil {
		w.Unread = append(w.Unread, report.Line(pipeline.Mask(err.Error())))
	}
}

func (w *worth) addForge(ctx context.Context, forges *access.Forges, name string, only []string,
	first, last time.Time) {
	repos, err := forges.Repos(ctx, name, false)
	w.note(err)
	for _, repo := range slices.Sorted(slices.Values(repos)) {
		if len(only) > 0 && !(settings.Forge{Repos: only}).Lists(repo) {
			continue
		}
		site, err := forges.Site(name, repo)
		var requests []forge.Request
		if err == nil {
			// Each review writes to its request, which counts as an update. An edit may not, so a day is added.
			requests, err = site.Requests(ctx, repo, first.AddDate(0, 0, -1), true)
		}
		w.note(err)
		by := map[string]*forge.Tally{}
		for _, request := range requests {
			c, err := site.Client(repo, request.Number)
			if err == nil {
				err = c.For(request).AddTo(ctx, by, first, last)
			}
			w.note(err)
		}
		if all := by[""]; all != nil {
			delete(by, "")
			w.Repos = append(w.Repos, repoWorth{name, repo, *all, by})
		}
	}
}

func (w *worth) write(out io.Writer, format string) (err error) {
	if format == "json" {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(w)
	} else {
		_, err = io.WriteString(out, w.text())
	}
	if err == nil && len(w.Unread) > 0 {
		return errIncomplete
	}
	return err
}

func (w *worth) text() string {
	var text strings.Builder
	for _, why := range w.Unread {
		fmt.Fprintln(&text, "INCOMPLETE:", why)
	}
	if len(w.Repos) == 0 {
		return fmt.Sprintf("%sNo review was found from %s to %s.\n", &text, w.Since, w.Until)
	}
	fmt.Fprintf(&text, "Reviews from %s to %s (UTC)\n\n", w.Since, w.Until)
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\treviews\ttokens\tcost\tfindings\tfixed\tdismissed\toverridden\tmerged as is\topen")
	row := func(name string, t forge.Tally) {
		cost := "unknown"
		if t.CostUSD > 0 || t.Tokens == 0 {
			cost = fmt.Sprintf("$%.2f", t.CostUSD)
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%s\t%d\t%d\t%d\t%d\t%d\t%d\n", report.Line(name), t.Reviews, t.Tokens, cost,
			t.Fixed+t.Dismissed+t.Overridden+t.Merged+t.Open, t.Fixed, t.Dismissed, t.Overridden, t.Merged, t.Open)
	}
	for _, repo := range w.Repos {
		row(repo.Forge+" "+repo.Repo, repo.Tally)
		for _, name := range slices.Sorted(maps.Keys(repo.By)) {
			row("  "+name, *repo.By[name])
		}
	}
	_ = table.Flush()
	return text.String() + "\nA finding that several reviewers raised counts for each, and once for the repository.\n"
}

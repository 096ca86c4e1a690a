package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/spf13/cobra"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/dismissed"
	"github.com/empanel-dev/empanel/pipeline/report"
)

func (a *app) dismissCommand() *cobra.Command {
	var reason string
	var list, undo bool
	cmd := &cobra.Command{
		Use:   "dismiss [ID] --reason TEXT",
		Short: "Record a finding as a false alarm",
		Long: `Record a finding in ` + dismissed.File + `, for the team to commit. Later reviews list it as
dropped, also after its line has moved. ID is a finding's id, or the start of one, from a review
that ran in this repository.`,
		Example: `  empanel dismiss 3fa85f --reason "The caller checks the bounds"
  empanel dismiss --list
  empanel dismiss 3fa85f --undo`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, id := cmd.Context(), strings.Join(args, "")
			switch {
			case list && len(args) > 0:
				return errors.New("--list takes no id")
			case undo && len(args) == 0:
				return errors.New("name the finding by its id; `empanel dismiss --list` shows them")
			}
			root, err := workTree(ctx)
			if err != nil {
				return err
			} else if list {
				return listDismissed(root)
			}
			if len(args) == 0 {
				f, err := a.chooseFinding(ctx, root, nil)
				if id = f.ID; err != nil {
					return err
				}
			}
			if !undo && reason == "" && interactive() {
				reason = ask(ctx, "Why is it wrong? ")
			}
			done, err := a.dismiss(ctx, root, id, reason, undo)
			fmt.Print(done)
			return err
		},
	}
	cmd.Flags().StringVar(&reason, "reason", "", "say in `TEXT` why the finding is wrong")
	cmd.Flags().BoolVar(&list, "list", false, "list the dismissed findings")
	cmd.Flags().BoolVar(&undo, "undo", false, "take a dismissal back")
	cmd.MarkFlagsMutuallyExclusive("reason", "list", "undo")
	return cmd
}

func listDismissed(root string) error {
	set, err := dismissed.Read(root)
	if err == nil && len(set) == 0 {
		fmt.Println("No finding is dismissed.")
	}
	for _, id := range set.IDs() {
		fmt.Printf("%s\n  %s\n", describeDismissal(set, id), report.Line(pipeline.Mask(set[id].Reason)))
	}
	return err
}

func describeDismissal(set dismissed.Set, id string) string {
	return report.Line(fmt.Sprintf("%s %s: %s", id, set[id].Path, set[id].Title))
}

// dismiss returns the lines that say what it did.
func (a *app) dismiss(ctx context.Context, root, prefix, reason string, undo bool) (string, error) {
	switch prefix, reason = strings.ToLower(strings.TrimSpace(prefix)), strings.TrimSpace(reason); {
	case prefix == "":
		return "", errEmptyID
	case !undo && reason == "":
		return "", errors.New("say why the finding is wrong, with --reason TEXT")
	}
	// Two at once would each write the file without the other's entry.
	if err := os.MkdirAll(a.stateDir, 0o700); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(a.stateDir, "dismiss.lock"))
	if _, err := lock.TryLockContext(ctx, 25*time.Millisecond); err != nil {
		return "", err
	}
	defer lock.Close()

	set, err := dismissed.Read(root)
	if err != nil {
		return "", err
	}
	known, missing := maps.Clone(set), "no dismissed finding has the id %q; see `empanel dismiss --list`"
	if !undo {
		missing = noSavedFinding
		for id, f := range a.savedFindings(root, prefix) {
			if _, seen := known[id]; !seen {
				known[id] = dismissed.Entry{Path: f.Path, Title: f.Title, Place: f.Place, Merged: f.Merged}
			}
		}
	}
	id, err := oneID(known.IDs(), prefix, missing, func(id string) string { return describeDismissal(known, id) })
	if err != nil {
		return "", err
	}
	done := "No longer dismissed:"
	if delete(set, id); !undo {
		entry := known[id]
		entry.Reason = pipeline.Mask(reason)
		set[id], done = entry, "Dismissed"
	}
	if err := set.Write(root); err != nil {
		return "", err
	}
	return fmt.Sprintf("%s %s\nCommit %s. A review with --pr or --fail-on uses it only once it is merged.\n",
		done, describeDismissal(known, id), dismissed.File), nil
}

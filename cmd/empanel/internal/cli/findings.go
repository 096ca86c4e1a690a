package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/dismissed"
	"github.com/empanel-dev/empanel/pipeline/report"
)

const noSavedFinding = "no saved review of this repository has a finding with the id %q; " +
	"if it comes from CI, review the change here first"

var errEmptyID = errors.New("the id is empty; name the finding by the id that its report shows")

// savedFindings returns the findings whose id has the prefix, each from the newest run that has it.
func (a *app) savedFindings(root, prefix string) map[string]pipeline.Finding {
	found := map[string]pipeline.Finding{}
	for run := range a.savedRuns(root) {
		for _, f := range slices.Concat(run.Findings, run.Dropped) {
			if _, seen := found[f.ID]; !seen && strings.HasPrefix(f.ID, prefix) {
				found[f.ID] = f
			}
		}
		if _, whole := found[prefix]; whole {
			break
		}
	}
	return found
}

// findFinding returns the saved finding that the user names by its id, or the start of it.
func (a *app) findFinding(root, id string) (pipeline.Finding, error) {
	prefix := strings.ToLower(strings.TrimSpace(id))
	if prefix == "" { // As an unset variable gives. It would match any finding.
		return pipeline.Finding{}, errEmptyID
	}
	found := a.savedFindings(root, prefix)
	id, err := oneID(slices.Sorted(maps.Keys(found)), prefix, noSavedFinding, func(id string) string {
		return report.Line(fmt.Sprintf("%s %s: %s", id, found[id].Path, found[id].Title))
	})
	return found[id], err
}

// runOf returns the newest run that has the finding.
func (a *app) runOf(root string, f pipeline.Finding) (*pipeline.Result, error) {
	same := func(other pipeline.Finding) bool { return other.ID == f.ID }
	for run := range a.savedRuns(root) {
		if slices.ContainsFunc(slices.Concat(run.Findings, run.Dropped), same) {
			return run, nil
		}
	}
	return nil, fmt.Errorf(noSavedFinding, f.ID)
}

// lastReview returns the repository's last run, without the findings that were dismissed since.
func (a *app) lastReview(root string) (*pipeline.Result, error) {
	for run := range a.savedRuns(root) {
		set, _ := dismissed.Read(root) // A damaged file stops the next review, which says why.
		run.Findings = slices.DeleteFunc(run.Findings, func(f pipeline.Finding) bool {
			_, gone := set[f.ID]
			return gone
		})
		return run, nil
	}
	return nil, errors.New("no review of this repository is saved; run `empanel review` first")
}

// chooseFindings returns the findings that the ids name, each once. With no id, a user at a
// terminal chooses from the last review's, and any other gets an error that lists them.
func (a *app) chooseFindings(ctx context.Context, root string, ids []string) (chosen []pipeline.Finding, err error) {
	if len(ids) == 0 {
		if ids, err = a.offerFindings(ctx, root); err != nil {
			return nil, err
		}
	}
	for _, id := range ids {
		f, err := a.findFinding(root, id)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(chosen, func(other pipeline.Finding) bool { return other.ID == f.ID }) {
			chosen = append(chosen, f)
		}
	}
	return chosen, nil
}

// chooseFinding is chooseFindings for a command that acts on one.
func (a *app) chooseFinding(ctx context.Context, root string, ids []string) (pipeline.Finding, error) {
	chosen, err := a.chooseFindings(ctx, root, ids)
	if err != nil {
		return pipeline.Finding{}, err
	} else if len(chosen) > 1 {
		return pipeline.Finding{}, errors.New("this command takes one finding at a time")
	}
	return chosen[0], nil
}

func (a *app) offerFindings(ctx context.Context, root string) ([]string, error) {
	run, err := a.lastReview(root)
	switch {
	case err != nil:
		return nil, err
	case run.Status == pipeline.Incomplete:
		return nil, errors.New("the last review did not finish; run it again, or name an earlier finding by its id")
	case len(run.Findings) == 0:
		return nil, errors.New("the last review has no finding left; name an earlier one by its id")
	}
	var list strings.Builder
	for i, f := range run.Findings {
		if interactive() {
			fmt.Fprintf(&list, "%3d", i+1)
		}
		line := fmt.Sprintf("  %s  %-8s %s:%d %s", f.ID, f.Severity, f.Path, f.Line, f.Title)
		list.WriteString(report.Line(line) + "\n")
	}
	if !interactive() {
		return nil, errors.New("name the finding by its id. The last review has these:\n" + list.String())
	}
	return pick(run.Findings, ask(ctx, list.String()+"Which? Give its number: "))
}

// pick reads a choice such as "1, 3", and returns the ids.
func pick(findings []pipeline.Finding, choice string) (ids []string, err error) {
	for word := range strings.FieldsSeq(strings.ReplaceAll(choice, ",", " ")) {
		n, err := strconv.Atoi(word)
		if err != nil || n < 1 || n > len(findings) {
			return nil, fmt.Errorf("%q is not a number from 1 to %d, so nothing was done", word, len(findings))
		}
		ids = append(ids, findings[n-1].ID)
	}
	if ids == nil {
		return nil, errors.New("no finding was chosen, so nothing was done")
	}
	return ids, nil
}

// oneID returns the only id that has the prefix. Missing is the format of the error if none has.
func oneID(ids []string, prefix, missing string, describe func(id string) string) (string, error) {
	ids = slices.DeleteFunc(ids, func(id string) bool { return !strings.HasPrefix(id, prefix) })
	switch len(ids) {
	case 0:
		return "", fmt.Errorf(missing, prefix)
	case 1:
		return ids[0], nil
	}
	text := fmt.Sprintf("%d ids start with %q; give more of the one that you mean", len(ids), prefix)
	for _, id := range ids[:min(len(ids), 10)] {
		text += "\n  " + describe(id)
	}
	return "", errors.New(text)
}

package engine

import (
	"slices"

	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/pipeline/internal/stage"
)

// salvage returns what an incremental review can take over from a run whose present stage has failed: the files
// that every reviewer has finished, and what was raised so far. It is no result, as none of it has been judged.
func (e *Engine) salvage(state stage.State, units []stage.Unit, results []stage.Result) *record.Result {
	reviews := func(s *stage.Stage) bool { return s.Kind.Staff == stage.Reviewers && !s.LeftOut }
	if slices.ContainsFunc(e.Stages[state.Next+1:], reviews) {
		return nil
	}
	r := state.Result
	left := &record.Result{
		SchemaVersion: r.SchemaVersion, RunID: r.RunID, Status: record.Incomplete, Change: r.Change,
		Fingerprint: r.Fingerprint, Summary: r.Summary, Files: slices.Clone(r.Files), Dropped: state.Dropped,
	}
	raised := slices.Clone(state.Carried)
	for i := 0; i < len(units) && reviews(e.Stages[state.Next]); i++ {
		if results[i].Failure == nil {
			raised = append(raised, results[i].Findings...)
		} else if e.Stages[state.Next].Labelled(units[i].Label).Reusable() {
			for _, piece := range units[i].Pieces {
				left.Files[piece.File].Fingerprint = ""
			}
		}
	}
	raised, dropped := finding.Sift(raised)
	left.Findings, left.Dropped = finding.Gather(state.Candidates, raised), slices.Concat(left.Dropped, dropped)
	return left
}

package pipeline

import (
	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/pipeline/internal/stage"
)

// A run's report and its parts. docs/result.schema.json describes each field.
type (
	Result    = record.Result    // Result is a run's report. In JSON its lists are never null.
	Status    = record.Status    // Status says how far a run got.
	Change    = record.Change    // Change says what was reviewed.
	File      = record.File      // File accounts for one changed file.
	Finding   = finding.Finding  // Finding is a reviewer's finding, placed in the snapshot and judged.
	Line      = finding.Line     // Line is a line of code near a finding.
	Recheck   = record.Recheck   // Recheck says whether an earlier finding is fixed.
	Tally     = record.Tally     // Tally counts the reviewers that had files to review.
	Stage     = record.Stage     // Stage accounts for one stage.
	Member    = record.Member    // Member is a reviewer instance, or whoever works in a stage of another kind.
	Estimate  = record.Estimate  // Estimate is a guess made before the run.
	Execution = record.Execution // Execution is one attempt at an agent call, or a plugin's failure.
	Event     = record.Event     // Event tells of progress. docs/reports.md lists the fields of each.
)

const (
	// The statuses. Only Complete says anything about the change. Empty has no file, and Planned is a dry run.
	Complete, Incomplete, Empty, Planned = record.Complete, record.Incomplete, record.Empty, record.Planned
	// The states of a [File].
	Reviewed, Reused, Skipped, Pending = record.Reviewed, record.Reused, record.Skipped, record.Pending
	// The states of a [Member], besides Pending.
	Completed, Failed, NotNeeded = record.Completed, record.Failed, record.NotNeeded
	// The reasons for which the host fails an execution, besides those of package sdk.
	StopBudget, StopModelMismatch   = record.StopBudget, record.StopModelMismatch
	StopInvalidOutput, StopCoverage = record.StopInvalidOutput, record.StopCoverage
)

// The names of events.
const (
	RunStart, RunComplete                  = record.RunStart, record.RunComplete
	StageStart, StageComplete, StageFailed = record.StageStart, record.StageComplete, record.StageFailed
	ReviewerStart, ReviewerRetry           = record.ReviewerStart, record.ReviewerRetry
	ReviewerComplete, ReviewerFailed       = record.ReviewerComplete, record.ReviewerFailed
	UnitStart, UnitRetry                   = record.UnitStart, record.UnitRetry
	UnitComplete, UnitFailed               = record.UnitComplete, record.UnitFailed
	CallStart, CallProgress, CallEnd       = record.CallStart, record.CallProgress, record.CallEnd
	ShardComplete                          = record.ShardComplete
)

// Reviewers returns the members of the result's stages that are reviewers.
func Reviewers(result *Result) (members []Member) {
	for _, s := range result.Stages {
		if stage.Named(s.Kind).Staff == stage.Reviewers {
			members = append(members, s.Members...)
		}
	}
	return members
}

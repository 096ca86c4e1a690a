package sdk

import (
	"context"
	"slices"
)

// Reviewer finds defects in a change. It keeps no state and holds no model keys.
//
// Set Review for a reviewer that works alone, or Step for one that asks the host for agent calls.
type Reviewer struct {
	Name    string
	Version string
	Doc     string
	// Options is the JSON Schema of the options; see [Schema]. Empty means none.
	Options string
	// Checkout asks for [Input.Checkout].
	Checkout bool

	// Check, if set, runs once before any call. Its error names what is wrong and how to mend it.
	Check func(ctx context.Context, options Options) error
	// Review returns the findings in all of the input's files. An error makes the review incomplete.
	Review func(ctx context.Context, in Input) ([]Finding, error)
	// Step is called until it returns [Done], at most 16 times. It is used when Review is nil.
	Step func(ctx context.Context, in Input) (Next, error)
}

// Input is a reviewer's share of a change.
type Input struct {
	// Label names this instance of the reviewer, such as "bug-review #2".
	Label string
	// Root is a read-only copy of the head. A symbolic link there is a plain file holding its target.
	Root string
	// Checkout is a folder where tools can run on the head: the user's own checkout if that is the
	// same, or else a writable copy. It is set only when [Reviewer.Checkout] is.
	Checkout string
	Files    []File
	Summary  string
	// Prompt is the reviewer's `prompt` from config.
	Prompt string
	// Earlier holds the findings of earlier stages, if the stage has `see_findings`.
	Earlier []Finding
	Options Options

	// State and Answers come from the previous step's [Ask]. Both are empty in the first step.
	State   []byte
	Answers []Answer
}

// Paths returns the path of each file.
func (in Input) Paths() []string {
	paths := make([]string, len(in.Files))
	for i, file := range in.Files {
		paths[i] = file.Path
	}
	return paths
}

// Next is what a step returns: [Done] or [Ask].
type Next interface{ next() }

// Done ends a review.
type Done struct {
	Findings []Finding
	// Covered must name exactly the input's files, or the review is incomplete.
	Covered []string
}

// Ask has the host make agent calls and then call Step again.
type Ask struct {
	// Calls holds 1 to 64 calls.
	Calls []Call
	State []byte
}

func (Done) next() {}
func (Ask) next()  {}

// Call is a question for the reviewer's model. The host puts the guidelines, the diff, the summary
// and the form of the answer before the brief.
type Call struct {
	Brief string
	// Files narrows the call to some of the input's files.
	Files []string
	// Text asks for plain text in place of findings.
	Text bool
}

// Answer is a call that succeeded and passed the host's checks. A reviewer sees no other kind.
type Answer struct {
	Findings []Finding
	Covered  []string
	// Text is set for a call that asked for it.
	Text string
}

// Finding is one defect.
type Finding struct {
	Path string `json:"path"`
	// Line counts from 1. Zero means the file as a whole.
	Line    int `json:"line"`
	EndLine int `json:"end_line,omitempty"`
	// Side is "old" for a line that the change removes. Empty means "new".
	Side     string   `json:"side,omitempty"`
	Severity Severity `json:"severity"`
	Title    string   `json:"title"`
	Body     string   `json:"body"`
	// Evidence quotes the code at Line.
	Evidence string `json:"evidence"`
	// Confidence runs from 1 to 100. A reviewer that leaves it 0 is certain.
	Confidence int    `json:"confidence"`
	Category   string `json:"category,omitempty"`
	// Suggestion replaces the lines from Line to EndLine.
	Suggestion string `json:"suggestion,omitempty"`
	// RelatedFiles are other files that a fix must edit.
	RelatedFiles []string `json:"related_files,omitempty"`
}

// Severity says how much a defect matters.
type Severity string

// The severities, from the worst down.
const (
	Critical Severity = "critical"
	High     Severity = "high"
	Medium   Severity = "medium"
	Low      Severity = "low"
)

// Rank runs from 1 for Low to 4 for Critical. It is 0 for anything else.
func (s Severity) Rank() int {
	return slices.Index([]Severity{Low, Medium, High, Critical}, s) + 1
}

func (r *Reviewer) describe() Description {
	return Description{
		Name: r.Name, Title: r.Name, Version: r.Version, Doc: r.Doc, Kind: KindReviewer, Options: r.Options,
		Capabilities: Capabilities{Calls: r.Review == nil, Checkout: r.Checkout},
	}
}

func (r *Reviewer) check(ctx context.Context, setup Setup) (Ready, error) {
	if r.Check == nil {
		return Ready{}, nil
	}
	return Ready{}, r.Check(ctx, setup.Options)
}

func (r *Reviewer) step(ctx context.Context, in Input) (Next, error) {
	if r.Review == nil {
		return r.Step(ctx, in)
	}
	findings, err := r.Review(ctx, in)
	return Done{Findings: findings, Covered: in.Paths()}, err
}

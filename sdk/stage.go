package sdk

import "context"

// Stage is a step of a pipeline that needs no model. Set Context or Filter, and not both.
type Stage struct {
	Name    string
	Version string
	Doc     string
	// Options is the JSON Schema of the options; see [Schema]. Empty means none.
	Options string
	// Checkout asks for [Change.Checkout].
	Checkout bool

	// Check, if set, runs once before any call. Its error names what is wrong and how to mend it.
	Check func(ctx context.Context, options Options) error
	// Context returns what the diff lacks, such as a ticket, for every later call to read. The text
	// is UTF-8 of at most [MaxContext] bytes, and may be empty. An error makes the review incomplete.
	Context func(ctx context.Context, change Change) (string, error)
	// Filter returns at most one verdict for each finding. An error makes the review incomplete.
	Filter func(ctx context.Context, change Change, findings []Candidate) ([]Verdict, error)
}

// MaxContext is the most bytes that the context stages of a run may give together.
const MaxContext = 128 << 10

// Change is what a stage is told of the change under review.
type Change struct {
	// Base and Head are commit ids. Base is empty before the first commit, and Head when the work
	// is not committed.
	Base, Head string
	// Branch is empty where it is not known. The change's author chose it.
	Branch string
	// Root is a read-only copy of the head. A symbolic link there is a plain file holding its target.
	Root string
	// Checkout is where to read the team's own files, such as CODEOWNERS, and to run its tools. It is
	// a checkout of the head, but in a gate a copy of the base, so that the change has no say. It is
	// set only when [Stage.Checkout] is.
	Checkout string
	// Files are those under review, without the skipped ones.
	Files   []File
	Options Options
}

// Candidate is a finding that has come through the earlier stages.
type Candidate struct {
	ID string `json:"id"`
	Finding
	// Reviewers are the labels of those that raised it.
	Reviewers []string `json:"reviewers"`
}

// Verdict drops the finding with that id, or changes its severity.
type Verdict struct {
	ID string `json:"id"`
	// Drop is the reason, which reports show.
	Drop     string   `json:"drop,omitempty"`
	Severity Severity `json:"severity,omitempty"`
}

func (s *Stage) describe() Description {
	kind := KindContext
	if s.Filter != nil {
		kind = KindFilter
	}
	return Description{
		Name: s.Name, Title: s.Name, Version: s.Version, Doc: s.Doc, Kind: kind, Options: s.Options,
		Capabilities: Capabilities{Checkout: s.Checkout},
	}
}

func (s *Stage) check(ctx context.Context, setup Setup) (Ready, error) {
	switch {
	case (s.Context == nil) == (s.Filter == nil):
		return Ready{}, violation("the plugin must set one of Context and Filter in its sdk.Stage; tell its author")
	case s.Check == nil:
		return Ready{}, nil
	}
	return Ready{}, s.Check(ctx, setup.Options)
}

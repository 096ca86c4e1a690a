package answer

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/lazy"
	"github.com/empanel-dev/empanel/sdk"
)

// maxFindings is far above any real answer, and stops a model that repeats itself without end.
const maxFindings = 1000

// finding shadows the numeric fields, which models often quote.
type finding struct {
	sdk.Finding
	Line       scalar `json:"line"`
	EndLine    scalar `json:"end_line"`
	Confidence scalar `json:"confidence"`
}

// Review reads a reviewer's answer. Paths are as the model wrote them.
func Review(text string) (sdk.Answer, error) {
	var raw struct {
		Reviewed []string  `json:"reviewed_files"`
		Findings []finding `json:"findings"`
	}
	switch err := extract(text, "findings", &raw); {
	case err != nil:
		return sdk.Answer{}, err
	case raw.Findings == nil:
		return sdk.Answer{}, errors.New(`"findings" must be a list`)
	case raw.Reviewed == nil:
		return sdk.Answer{}, errors.New(`"reviewed_files" must be a list`)
	case len(raw.Findings) == 0:
		return allClear(text, raw.Reviewed)
	case len(raw.Findings) > maxFindings:
		return sdk.Answer{}, fmt.Errorf("it has more than %d findings", maxFindings)
	}
	fractions := slices.ContainsFunc(raw.Findings, func(f finding) bool { return f.Confidence.fraction() })
	answer := sdk.Answer{Covered: raw.Reviewed}
	for i, written := range raw.Findings {
		f := written.Finding
		var problems [4]error
		f.Line, problems[0] = written.Line.line()
		f.EndLine, problems[1] = written.EndLine.line()
		f.Confidence, problems[2] = written.Confidence.confidence(fractions)
		f.Confidence = max(f.Confidence, 1) // 0 would mean "certain" on the way through a reviewer plugin.
		f, problems[3] = Finding(f)
		if err := errors.Join(problems[:]...); err != nil {
			return sdk.Answer{}, fmt.Errorf("finding %d: %w", i+1, err)
		}
		answer.Findings = append(answer.Findings, f)
	}
	return answer, nil
}

var (
	title        = lazy.Regexp(`(?i)"title"\s*:`)
	severity     = lazy.Regexp(`(?i)"severity"\s*:`)
	doubtful     = lazy.Regexp(`(?i)^(errors?|issues|bugs|defects|problems|vulnerabilities|violations)$`)
	nothing      = lazy.Regexp(`(?i)^(null|false|0|""|"none"|\[\s*\]|\{\s*\})$`)
	someFindings = lazy.Regexp(`(?i)"findings"\s*:\s*\[\s*\{`)
)

// allClear reads an answer with no findings, unless something else in it speaks against that: a
// finding under another key or before an empty sample, an error, or defects under another name.
func allClear(text string, covered []string) (sdk.Answer, error) {
	final, _ := finalText(text, false)
	if someFindings().MatchString(final) || title().MatchString(final) && severity().MatchString(final) {
		return sdk.Answer{}, errors.New(`its "findings" is empty, and yet it holds a finding elsewhere; ` +
			`give one object, with every finding in that list`)
	}
	var members map[string]json.RawMessage
	if err := extract(text, "findings", &members); err != nil {
		return sdk.Answer{}, err
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if doubtful().MatchString(key) && !nothing().Match(members[key]) {
			return sdk.Answer{}, fmt.Errorf(`its "findings" is empty, and yet it has %q; put every defect `+
				`under "findings", and list under "reviewed_files" only what you could read`, key)
		}
	}
	return sdk.Answer{Covered: covered}, nil
}

// Titles counts what look like findings in an answer, which need not be valid.
func Titles(text string) int { return len(title().FindAllStringIndex(text, -1)) }

// Finding checks a finding from a model or a plugin, and gives it its one spelling.
func Finding(f sdk.Finding) (sdk.Finding, error) {
	f.Severity = sdk.Severity(strings.ToLower(strings.TrimSpace(string(f.Severity))))
	f.Title = strings.Join(strings.Fields(f.Title), " ")
	f.Body = strings.TrimSpace(f.Body)
	switch strings.ToLower(f.Side) {
	case "", "new", "right", "head":
		f.Side = ""
	case "old", "left", "base":
		f.Side = "old"
	default:
		return f, fmt.Errorf(`side %q is neither "old" nor "new"`, f.Side)
	}
	if f.EndLine <= f.Line {
		f.EndLine = 0
	}
	if f.Confidence == 0 {
		f.Confidence = 100
	}
	switch {
	case f.Path == "":
		return f, errors.New(`"path" is missing`)
	case f.Title == "":
		return f, errors.New(`"title" is missing`)
	case f.Severity.Rank() == 0:
		return f, fmt.Errorf("severity %q is not critical, high, medium or low", f.Severity)
	case f.Line < 0 || f.Confidence < 0 || f.Confidence > 100:
		return f, fmt.Errorf("line %d or confidence %d is out of range", f.Line, f.Confidence)
	}
	return f, nil
}

// CoverageError says how the files that were reviewed differ from those that were given.
type CoverageError struct{ Missing, Unexpected []string }

func (e *CoverageError) Error() string {
	return fmt.Sprintf("missing %q, unexpected %q", e.Missing, e.Unexpected)
}

// Coverage returns a [*CoverageError] unless both lists hold the same paths.
func Coverage(want, got []string) error {
	if missing, unexpected := without(want, got), without(got, want); len(missing)+len(unexpected) > 0 {
		return &CoverageError{missing, unexpected}
	}
	return nil
}

func without(items, others []string) []string {
	seen := map[string]bool{}
	for _, item := range others {
		seen[item] = true
	}
	var left []string
	for _, item := range items {
		if !seen[item] {
			seen[item] = true
			left = append(left, item)
		}
	}
	return left
}

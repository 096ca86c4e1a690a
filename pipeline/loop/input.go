package loop

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
)

// MaxInput is the largest input, in bytes. A state that is passed in is the most of it.
const MaxInput = 16 << 20

type input struct {
	PlanPath       string          `json:"plan_path"`
	ExecutionRoot  string          `json:"execution_root"`
	ChangedFiles   []string        `json:"changed_files"`
	Language       string          `json:"language"`
	Recipes        []string        `json:"recipe_list"`
	SkipCodeReview *bool           `json:"skip_code_review"`
	PriorNotes     json.RawMessage `json:"prior_review_notes"`
	State          json.RawMessage `json:"review_state"`
	StatePath      string          `json:"review_state_path"`
	JournalPath    string          `json:"deviation_journal_path"`
	Digest         *string         `json:"deviation_digest"`
	Base           string          `json:"base"`
	Verification   *verification   `json:"verification"`
	Decisions      []decision      `json:"decisions"`

	// unknown holds notes on the fields that were not understood.
	unknown []string
	// fixing says that [Fix] is the caller. It uses the branch's memory and saved runs, and goes on when there is
	// nothing to verify with. whole says that it was given no part of the branch, and rehearsed that its fixer
	// is a script.
	fixing, whole, rehearsed bool
	// only holds the findings that are to be fixed, if not all are.
	only []pipeline.Finding
	// checked says that loop.verify has just been run on this tree, and that the round may stay.
	checked bool
	// round is the newest round of fixes, if there is one.
	round *round
	// spend, if set, is told of each review's calls.
	spend func([]pipeline.Execution)
	// untried says that no fix was tried since the last review, so the same tree needs no other.
	untried bool
	// commands, if any, replace loop.verify.
	commands []string
}

type verification struct {
	Passed  *bool  `json:"passed"`
	Summary string `json:"summary"`
}

type decision struct {
	ID       string `json:"id"`
	Decision string `json:"decision"`
	Reason   string `json:"reason"`
}

var fields = []string{
	"plan_path", "execution_root", "changed_files", "language", "recipe_list", "skip_code_review",
	"prior_review_notes", "review_state", "review_state_path", "deviation_journal_path", "deviation_digest", "base",
	"verification", "decisions",
}

// decoded turns a file's bytes into text, whichever byte order mark it was saved with.
func decoded(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	return text
}

func parseInput(data []byte) (in input, err error) {
	if len(data) > MaxInput {
		return in, fmt.Errorf("the input is over %d MiB; pass review_state_path in place of review_state", MaxInput>>20)
	}
	data = decoded(data)
	var raw map[string]json.RawMessage
	if err := json.Unmarshal(data, &raw); err != nil {
		return in, fmt.Errorf("the input is not a JSON object: %w", err)
	}
	given := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(raw)) {
		if given[strings.ToLower(name)] = true; !slices.Contains(fields, strings.ToLower(name)) {
			in.unknown = append(in.unknown, fmt.Sprintf("The input's field %q is not known%s, and was ignored.",
				name, config.Suggest(name, fields)))
		}
	}
	var problems []error
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](json.Unmarshal(data, &in)); ok {
		problems = append(problems, fmt.Errorf("%s may not be a JSON %s", wrong.Field, wrong.Value))
	}
	var missing []string
	for i, present := range []bool{
		in.PlanPath != "", in.ExecutionRoot != "", len(in.ChangedFiles) > 0, strings.TrimSpace(in.Language) != "",
		given["recipe_list"], in.SkipCodeReview != nil, given["prior_review_notes"],
	} {
		if !present {
			missing = append(missing, fields[i])
		}
	}
	if missing != nil {
		problems = append(problems, fmt.Errorf("required input is missing or empty: %s", strings.Join(missing, ", ")))
	}
	return in, errors.Join(append(problems, in.check()...)...)
}

func (in *input) check() (problems []error) {
	if in.SkipCodeReview != nil && *in.SkipCodeReview {
		problems = append(problems,
			errors.New("skip_code_review is true; this loop only reviews, so enter it only with false"))
	}
	if in.Verification != nil && in.Verification.Passed == nil {
		problems = append(problems, errors.New("verification needs passed: true or false"))
	}
	if slices.Contains(in.ChangedFiles, "") {
		problems = append(problems, errors.New("changed_files holds an empty name"))
	}
	for i, path := range []*string{&in.PlanPath, &in.ExecutionRoot} {
		if *path == "" {
			continue
		}
		// One plan has one state, by whichever name it is reached.
		resolved, err := filepath.EvalSymlinks(*path)
		if !filepath.IsAbs(*path) {
			err = fmt.Errorf("%q is not an absolute path", *path)
		}
		if *path = resolved; err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", fields[i], err))
		}
	}
	in.StatePath = in.locate(in.StatePath)
	return problems
}

// choice names what chose the files, as the caller knows it.
func (in *input) choice() string {
	if in.fixing {
		return "the command's choice of files"
	}
	return "changed_files"
}

// locate resolves a path of the input against the execution root.
func (in *input) locate(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(in.ExecutionRoot, path)
}

// priorNotes takes text as it is, and any other JSON as it was written.
func (in *input) priorNotes() (text string) {
	if json.Unmarshal(in.PriorNotes, &text) != nil && !slices.Contains([]string{"[]", "{}"}, string(in.PriorNotes)) {
		return string(in.PriorNotes)
	}
	return text
}

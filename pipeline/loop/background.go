package loop

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
)

// maxDocument bounds a plan, a recipe or a journal. Each goes into every prompt.
const maxDocument = 256 << 10

func readDocument(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxDocument+1))
	if err == nil && len(data) > maxDocument {
		err = fmt.Errorf("%s is over %d KiB; shorten it", path, maxDocument>>10)
	}
	return strings.ReplaceAll(string(decoded(data)), "\r\n", "\n"), err
}

// ReadPlan reads the plan that a change carries out, as the loop shows it to reviewers.
func ReadPlan(path string) (pipeline.Context, error) {
	text, err := readDocument(path)
	return pipeline.Context{Title: "The plan that this change carries out", Text: text}, err
}

// background gathers what the reviewers are told besides the change, and notes what was not found.
func (t *turn) background() (blocks []pipeline.Context, observations []string, err error) {
	add := func(title, text string) { blocks = append(blocks, pipeline.Context{Title: title, Text: text}) }
	observations = t.in.unknown
	if t.in.PlanPath != "" {
		plan, err := ReadPlan(t.in.PlanPath)
		if err != nil {
			return nil, nil, fmt.Errorf("plan_path: %w", err)
		}
		blocks = append(blocks, plan)
	}
	add("Language", t.in.Language)
	for _, name := range t.in.Recipes {
		path := cmp.Or(t.config.Loop.Recipes[strings.ToLower(name)], t.in.locate(name))
		// A recipe is often named after a language, and so is many a folder.
		if info, err := os.Stat(path); err == nil && info.IsDir() || err != nil && !errors.Is(err, fs.ErrPermission) {
			observations = append(observations, fmt.Sprintf("The recipe %q was not found, "+
				"as a file or under loop.recipes, so the reviewers did not get it.", name))
			continue
		}
		text, err := readDocument(path)
		if err != nil {
			return nil, nil, fmt.Errorf("recipe_list: %w", err)
		}
		add("A recipe to hold the change to", text)
	}
	add("Notes from earlier reviews", t.in.priorNotes())
	add("The triage so far. Raise a REJECTED, DEFERRED or VERIFIED_FIX finding again only on new evidence; "+
		"raise a FIX_REQUIRED one that still holds under the same title", history(t.state.Findings))

	var digest string
	if t.in.Digest != nil {
		digest = *t.in.Digest
	} else if t.in.JournalPath != "" {
		var skipped []string
		if digest, skipped, err = digestJournal(t.in.locate(t.in.JournalPath)); err != nil {
			return nil, nil, fmt.Errorf("deviation_journal_path: %w", err)
		}
		observations = append(observations, skipped...)
	}
	add("deviation_journal_path", t.in.JournalPath)
	add("deviation_digest: where the implementer says it left the plan. These are leads to check. "+
		"Read their evidence again, drop no finding because of an entry, and report stale evidence as a finding",
		digest)
	return blocks, observations, nil
}

func history(findings []Finding) string {
	var text strings.Builder
	for _, f := range findings {
		text.WriteString(f.line() + "\n")
	}
	return text.String()
}

// line describes a finding in one line.
func (f Finding) line() string {
	text := fmt.Sprintf("- %s %s (%s) %s:%d %s", f.Triage, f.ID, f.Severity, f.Path, f.Line, f.Title)
	if f.Reason != "" {
		text += " [" + f.Reason + "]"
	}
	return strings.Join(strings.Fields(text), " ")
}

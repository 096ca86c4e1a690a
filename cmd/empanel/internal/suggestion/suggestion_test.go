package suggestion

import (
	"fmt"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

// lines takes "|" for a line's end.
func lines(text string) string { return strings.ReplaceAll(text, "|", "\n") }

func suggest(line, end int, text string) pipeline.Finding {
	return pipeline.Finding{ID: text, Finding: sdk.Finding{Line: line, EndLine: end, Suggestion: lines(text)}}
}

func apply(reviewed, now string, findings ...pipeline.Finding) (string, error) {
	var edits []Edit
	for _, f := range findings {
		e, err := Locate(f, reviewed, now)
		if err != nil {
			return "", err
		}
		edits = append(edits, e)
	}
	return Apply(now, edits)
}

func TestApply(t *testing.T) {
	const twins = "f|if|nil|}||g|if|nil|}|"
	for name, c := range map[string]struct {
		reviewed, now string
		findings      []pipeline.Finding
		want, refusal string
	}{
		"moved":        {"a|b|c|", "x|y|a|b|z|c|", one(2, 0, "B|"), "x|y|a|B|z|c|", ""},
		"CRLF and BOM": {"a|b|", bom + "a\r|b\r|", one(1, 0, "A|A2"), bom + "A\r|A2\r|b\r|", ""},
		"no last end":  {"a|b", "a\r|b", one(2, 0, "B|C|"), "a\r|B\r|C", ""},
		"mixed ends":   {"a|b|c|", "a\r|b|c\r|", one(2, 0, "B\r|C\r|"), "a\r|B|C|c\r|", ""},
		"adds a line":  {"a|b|c|", "a|b|c|", one(2, 0, "guard|b"), "a|guard|b|c|", ""},
		"adds at end":  {"a|b|", "a|b|", one(2, 0, "b|c"), "a|b|c|", ""},
		"drops a line": {"a|b|c|", "a|b|c|", one(2, 3, "b"), "a|b|", ""},
		"only line":    {"a|", "a|", one(1, 0, "a|a"), "a|a|", ""},
		"a twin moved": {twins, "x|" + twins, one(8, 0, "err"), "x|f|if|nil|}||g|if|err|}|", ""},
		"as elsewhere": {"f|ok|g|bad|", "f|ok|g|bad|", one(4, 0, "ok"), "f|ok|g|ok|", ""},
		"secret gone":  {"a|k=[redacted]|", "a|k=env|", one(2, 0, "k=env"), "a|k=env|", ""},
		"a new twin":   {"a|b|c|", "a|b|c|x|b|y|", one(2, 0, "B"), "a|B|c|x|b|y|", ""},
		"two": {"a|b|c|", "a|b|c|",
			[]pipeline.Finding{suggest(3, 0, "C"), suggest(1, 2, "A|B|B2")}, "A|B|B2|C|", ""},

		"last line changed": {"a|b|c|d|", "a|b|c2|d|", one(2, 3, "B"), "", "have changed"},
		"indented":          {"a|b|", "a| b|", one(2, 0, "B"), "", "have changed"},
		"twin is left":      {twins, "f|if|nil|}||g|if|mine|}|", one(8, 0, "err"), "", "have changed"},
		"twin took over":    {twins, "g|if|nil|}|", one(3, 0, "err"), "", "have changed"},
		"copied":            {"a|b|c|", "x|a|b|c|a|b|c|", one(2, 0, "B"), "", "both 3 and 6"},
		"a secret":          {"a|k=[redacted]|", "a|k=other|", one(2, 0, "k=env"), "", "held a secret"},
		"not known":         {"", "a|", one(1, 0, "A"), "", "no longer known"},
		"overlap": {"a|b|c|", "a|b|c|",
			[]pipeline.Finding{suggest(2, 3, "X"), suggest(1, 2, "Y")}, "", "Y and X both replace line 2"},
	} {
		got, err := apply(lines(c.reviewed), lines(c.now), c.findings...)
		if got != lines(c.want) || !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
		if err != nil {
			continue
		}
		if again, err := apply(lines(c.reviewed), got, c.findings...); again != got {
			t.Errorf("%s, applied twice: got %q, %v", name, again, err)
		}
	}
}

func one(line, end int, text string) []pipeline.Finding {
	return []pipeline.Finding{suggest(line, end, text)}
}

func TestRebuild(t *testing.T) {
	const base, diff = "a|b|c|d|e|", "@@ -2,3 +2,4 @@| b|-c|+C|+key = [redacted]| d|"
	quoting := func(line int, text string) pipeline.Finding {
		f := suggest(line, 0, "x")
		f.Excerpt = []pipeline.Line{{Number: line, Text: text}}
		return f
	}
	for name, c := range map[string]struct {
		base, diff string
		finding    pipeline.Finding
		want       string
	}{
		"beside a secret": {base, diff, quoting(3, "C…"), "a|b|C|key = [redacted]|d|e|"},
		"on a secret":     {base, diff, quoting(4, "key = [redacted]"), "a|b|C|key = [redacted]|d|e|"},
		"no diff":         {base, "", quoting(3, "C"), ""},
		"no base":         {"", diff, quoting(3, "C"), ""},
	} {
		if got := Rebuild(lines(c.base), lines(c.diff), c.finding); got != lines(c.want) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

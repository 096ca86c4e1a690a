package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

// SARIF, rdjson, Code Quality and quickfix are lists of remarks on files, and their readers take an empty
// list for an all-clear. So whatever makes a run less than a review is a remark too.

// annotation is an entry of such a list.
type annotation struct {
	rule, id    string
	severity    sdk.Severity
	title, body string
	path        string
	// line and endLine are in the head. They are 0 for a remark on the file as a whole.
	line, endLine int
	suggestion    string
}

const (
	ruleFinding     = "empanel/finding"
	ruleIncomplete  = "empanel/incomplete"
	ruleNotReviewed = "empanel/not-reviewed"
	ruleScripted    = "empanel/scripted"
)

func annotations(r *pipeline.Result) (all []annotation) {
	remark := func(rule string, level sdk.Severity, title, body string) {
		all = append(all, annotation{rule: rule, id: rule, severity: level, title: title, body: body, path: anyPath(r)})
	}
	switch r.Status {
	case pipeline.Complete:
	case pipeline.Empty:
		remark(ruleNotReviewed, "", verdict(r), "")
	case pipeline.Planned:
		remark(ruleNotReviewed, sdk.Critical, verdict(r), "")
	default:
		remark(ruleIncomplete, sdk.Critical, verdict(r), Failures(r))
	}
	prefix := ""
	if r.Scripted {
		prefix = "SCRIPTED: "
		remark(ruleScripted, sdk.Medium, scriptedNotice, "")
	}
	for _, f := range r.Findings {
		a := annotation{rule: ruleFinding, id: f.ID, severity: f.Severity, path: f.Path,
			title: prefix + mark(f) + ": " + f.Title}
		var parts []string
		if text := explanation(f); text != "" {
			parts = append(parts, text)
		}
		if f.Anchored && f.Side != "old" {
			a.line, a.endLine, a.suggestion = f.Line, max(f.Line, f.EndLine), f.Suggestion
		} else if f.Line > 0 {
			parts = append(parts, "At "+place(f)+".")
		}
		if others := alsoAt(f, ""); others != "" {
			parts = append(parts, others)
		}
		if why := stillOpen(f); why != "" {
			parts = append(parts, why)
		}
		if shown := proofOf(f); shown != nil {
			parts = append(parts, strings.TrimSpace(shown.Headline+"\n"+shown.Transcript()))
		}
		a.body = strings.Join(append(parts, credit(f, "")), "\n\n")
		all = append(all, a)
	}
	return all
}

// anyPath gives a remark on the whole run the place that the formats require, in a file that the
// head has if it can.
func anyPath(r *pipeline.Result) string {
	included := filesIn(r, pipeline.Pending, pipeline.Reviewed, pipeline.Reused)
	files := slices.Concat(included, r.Files, []pipeline.File{{Path: "."}})
	return files[slices.IndexFunc(files, func(f pipeline.File) bool { return f.Change != "deleted" })].Path
}

// level picks one of a format's three levels.
func (a annotation) level(high, medium, low string) string {
	return cmp.Or(map[sdk.Severity]string{sdk.Critical: high, sdk.High: high, sdk.Medium: medium}[a.severity], low)
}

func (a annotation) text() string {
	return strings.TrimSpace(fmt.Sprintf("%s\n\n%s", Line(a.title), Printable(a.body)))
}

type object = map[string]any

func encode(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

package report

import (
	"io"
	"net/url"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
)

// All findings share one rule. Code scanning knows an alert by its rule, and a model's category or
// severity for one defect differs from run to run.
var sarifRules = []struct{ id, short, full string }{
	{ruleFinding, "Review finding",
		"A reviewer found a defect in the change. If it is a false alarm, run empanel dismiss with its id."},
	{ruleIncomplete, "The review did not finish", "There is no verdict on the change. Run the review again."},
	{ruleNotReviewed, "Nothing was reviewed", "The run was a dry one, or the change has no file to review."},
	{ruleScripted, "The answers were scripted",
		"Answers came from a script and not from a model, so the run says nothing about the code."},
}

// In a SARIF message, {0} is a placeholder and [text](target) is a link.
var sarifEscaper = strings.NewReplacer("{", "{{", "}", "}}", "](", `]\(`)

func sarifMessage(text string) object { return object{"text": sarifEscaper.Replace(text)} }

func writeSARIF(w io.Writer, r *pipeline.Result, _ Options) error {
	rules, results, notes := []object{}, []object{}, []object{}
	for _, rule := range sarifRules {
		rules = append(rules, object{"id": rule.id, "shortDescription": sarifMessage(rule.short),
			"fullDescription": sarifMessage(rule.full), "help": sarifMessage(rule.full)})
	}
	for _, a := range annotations(r) {
		if a.rule == ruleFixed { // As a result it would open an alert.
			notes = append(notes, object{"level": "note", "message": sarifMessage(Line(a.path + ": " + a.title))})
			continue
		}
		// A colon in the first segment would be read as a scheme's.
		uri := strings.ReplaceAll((&url.URL{Path: a.path}).EscapedPath(), ":", "%3A")
		results = append(results, object{
			"ruleId": a.rule, "level": a.level("error", "warning", "note"), "message": sarifMessage(a.text()),
			"partialFingerprints": object{"primaryLocationLineHash": a.id},
			"locations": []object{{"physicalLocation": object{
				"artifactLocation": object{"uri": uri},
				"region":           object{"startLine": max(a.line, 1), "endLine": max(a.endLine, 1)},
			}}},
		})
	}
	for _, note := range r.Notes {
		notes = append(notes, object{"level": "note", "message": sarifMessage(Line(note))})
	}
	succeeded := r.Status == pipeline.Complete || r.Status == pipeline.Empty
	return encode(w, object{
		"$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
		"version": "2.1.0",
		"runs": []object{{
			"tool": object{"driver": object{"name": "empanel", "rules": rules}}, "results": results,
			"invocations": []object{{"executionSuccessful": succeeded, "toolExecutionNotifications": notes}},
			"properties": object{"status": r.Status, "scripted": r.Scripted, "pipeline": r.Pipeline,
				"run_id": r.RunID},
		}},
	})
}

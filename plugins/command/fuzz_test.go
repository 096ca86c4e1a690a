package command

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

// A report that is read is whole: with its end cut off it is refused. Nor does it tell of a failure.
func FuzzReport(f *testing.F) {
	const rd = `{"message":"m","severity":1,"location":{"path":"a","range":{"start":{"line":2}}},` +
		`"suggestions":[{"range":{"start":{"line":2}},"text":"s"}]}`
	f.Add(rd + "\n" + rd)
	f.Add(`{"source":{"name":"x"},"diagnostics":[` + rd + `]}`)
	f.Add(`{"status":"complete","findings":[{"path":"a","line":1,"title":"t"}]}`)
	f.Add(`{"runs":[{"tool":{"driver":{"rules":[{"id":"R","messageStrings":{"k":{"text":"no {0}"}}}]}},` +
		`"invocations":[{"executionSuccessful":true,"toolExecutionNotifications":[{"level":"note"}]}],` +
		`"originalUriBaseIds":{"S":{"uri":"b%20c/","uriBaseId":"R"},"R":{"uri":"file:///r/"}},` +
		`"artifacts":[{"location":{"uri":"a","uriBaseId":"S"}}],` +
		`"results":[{"ruleIndex":0,"message":{"id":"k","arguments":["x"]},` +
		`"locations":[{"physicalLocation":{"artifactLocation":{"index":0},"region":{"startLine":1}}}]}]}]}`)
	f.Add(`{"runs":[{"results":[],"invocations":[{"executionSuccessful":false}]}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		for _, format := range []string{"sarif", "rdjson", "rdjsonl", "findings"} {
			l := &linter{options: options{Format: format}}
			found, err := l.parse(workspace{}, output{stdout: text})
			trimmed := strings.TrimSpace(text)
			if err != nil || format == "rdjsonl" && trimmed == "" {
				continue
			}
			if _, err := l.parse(workspace{}, output{stdout: trimmed[:len(trimmed)-1]}); err == nil {
				t.Errorf("a cut report reads as %s", format)
			}
			for _, finding := range found {
				if finding.Title == "" {
					t.Errorf("%s gave a finding with no title", format)
				}
			}
			type invocation struct{ ExecutionSuccessful *bool }
			var log struct {
				Runs []struct{ Invocations []invocation }
			}
			_ = json.Unmarshal([]byte(text), &log)
			for _, run := range log.Runs {
				if format == "sarif" && slices.ContainsFunc(run.Invocations,
					func(i invocation) bool { return i.ExecutionSuccessful != nil && !*i.ExecutionSuccessful }) {
					t.Error("a failed run was read")
				}
			}
		}
	})
}

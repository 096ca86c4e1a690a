package command

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/sdk"
)

// These types hold the part of SARIF 2.1.0 that is read.
type (
	sarifRun struct {
		Tool               struct{ Driver struct{ Rules []sarifRule } }
		OriginalURIBaseIDs map[string]sarifFile
		Artifacts          []struct{ Location sarifFile }
		Results            []sarifResult
		Invocations        []struct {
			ExecutionSuccessful                                        *bool
			ToolExecutionNotifications, ToolConfigurationNotifications []sarifResult
		}
	}
	sarifRule struct {
		ID, HelpURI          string
		ShortDescription     sarifMessage
		MessageStrings       map[string]sarifMessage
		DefaultConfiguration struct{ Level string }
	}
	sarifResult struct {
		RuleID, Level, Kind, BaselineState string
		RuleIndex                          *int
		Message                            sarifMessage
		Suppressions                       []sarifSuppression
		Locations                          []struct {
			PhysicalLocation struct {
				ArtifactLocation sarifFile
				Region           struct{ StartLine, EndLine int }
			}
		}
	}
	sarifSuppression struct{ Status string }
	sarifMessage     struct {
		Text, ID  string
		Arguments []string
	}
	sarifFile struct {
		URI, URIBaseID string
		Index          *int
	}
)

func parseSARIF(text string) ([]sdk.Finding, error) {
	var log struct{ Runs []sarifRun }
	if err := json.Unmarshal([]byte(text), &log); err != nil {
		return nil, err
	}
	if len(log.Runs) == 0 {
		return nil, errors.New(`it has no "runs"`)
	}
	var found []sdk.Finding
	for _, run := range log.Runs {
		if err := run.failure(); err != nil {
			return nil, unfinished{err}
		}
		for _, result := range run.Results {
			if result.stands() {
				found = append(found, run.finding(result))
			}
		}
	}
	return found, nil
}

func (r sarifRun) failure() error {
	for _, invocation := range r.Invocations {
		notes := slices.Concat(invocation.ToolExecutionNotifications, invocation.ToolConfigurationNotifications)
		for _, note := range notes {
			if note.Level == "error" {
				return fmt.Errorf("reported an error of its own: %s", clip(note.Message.Text, 300))
			}
		}
		if ok := invocation.ExecutionSuccessful; ok != nil && !*ok {
			return errors.New("reported that it failed (executionSuccessful is false)")
		}
	}
	if r.Results == nil {
		return errors.New(`reported a run without "results", which in SARIF means that no analysis took place`)
	}
	return nil
}

// stands is false for a check that passed, and for a result that is gone or suppressed.
func (r sarifResult) stands() bool {
	inForce := func(s sarifSuppression) bool { return s.Status == "" || s.Status == "accepted" }
	return !slices.ContainsFunc(r.Suppressions, inForce) && r.BaselineState != "absent" &&
		!slices.Contains([]string{"pass", "notApplicable", "informational"}, r.Kind)
}

func (r sarifRun) finding(result sarifResult) sdk.Finding {
	var rule sarifRule
	for i, candidate := range r.Tool.Driver.Rules {
		if candidate.ID == result.RuleID || result.RuleID == "" && result.RuleIndex != nil && *result.RuleIndex == i {
			rule = candidate
			break
		}
	}
	message := cmp.Or(result.Message.Text, rule.MessageStrings[result.Message.ID].Text, rule.ShortDescription.Text)
	var arguments []string
	for i, argument := range result.Message.Arguments {
		arguments = append(arguments, fmt.Sprintf("{%d}", i), argument)
	}
	f := diagnostic(cmp.Or(result.RuleID, rule.ID), strings.NewReplacer(arguments...).Replace(message), rule.HelpURI)
	f.Severity = severity(cmp.Or(result.Level, rule.DefaultConfiguration.Level))
	if len(result.Locations) > 0 {
		at := result.Locations[0].PhysicalLocation
		f.Path, f.Line, f.EndLine = r.path(at.ArtifactLocation), at.Region.StartLine, at.Region.EndLine
	}
	return f
}

func (r sarifRun) path(file sarifFile) string {
	if i := file.Index; file.URI == "" && i != nil && *i >= 0 && *i < len(r.Artifacts) {
		file = r.Artifacts[*i].Location
	}
	uri := file.URI
	// A base may have a base. The count ends a circle of them.
	for range len(r.OriginalURIBaseIDs) {
		if uri == "" || strings.HasPrefix(uri, "file:") || strings.HasPrefix(uri, "/") {
			break
		}
		file = r.OriginalURIBaseIDs[file.URIBaseID]
		uri = file.URI + uri
	}
	// Not url.Parse: some tools write a plain path here, in which "#" and "?" are part of a name.
	if rest, ok := strings.CutPrefix(uri, "file:"); ok {
		uri = "/" + strings.TrimLeft(strings.TrimPrefix(rest, "//localhost/"), "/")
	}
	if name, err := url.PathUnescape(uri); err == nil {
		uri = name
	}
	if rest := strings.TrimPrefix(uri, "/"); filepath.VolumeName(rest) != "" {
		return rest
	}
	return uri
}

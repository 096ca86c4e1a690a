package report

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
)

var listFormats = []string{"sarif", "rdjson", "codequality"}

// variants holds a result of each kind, by name.
func variants() map[string]*pipeline.Result {
	all := map[string]*pipeline.Result{
		"complete":   sample(pipeline.Complete),
		"incomplete": sample(pipeline.Incomplete), "hostile": hostileResult(pipeline.Complete),
		"clean": {Status: pipeline.Complete}, "empty": {Status: pipeline.Empty}, "planned": {Status: pipeline.Planned},
		"interrupted": {Status: pipeline.Incomplete}, "scripted": {Status: pipeline.Complete, Scripted: true},
		"odd path": sample(pipeline.Complete), "removed line": sample(pipeline.Complete),
		"whole file": sample(pipeline.Complete),
	}
	all["odd path"].Findings[0].Path = "a:b/ü #1?%.py"
	all["removed line"].Findings[0].Side = "old"
	all["whole file"].Findings[0].Line, all["whole file"].Findings[0].Anchored = 0, false
	return all
}

func TestListsGolden(t *testing.T) {
	for _, format := range listFormats {
		golden(t, "testdata/complete."+format, render(t, sample(pipeline.Complete), format))
	}
}

// entries returns the part of a report that its reader shows.
func entries(t *testing.T, r *pipeline.Result, format string) string {
	var document struct {
		Runs        []struct{ Results json.RawMessage }
		Diagnostics json.RawMessage
	}
	text := render(t, r, format)
	if format == "codequality" {
		return strings.TrimSpace(text)
	} else if err := json.Unmarshal([]byte(text), &document); err != nil {
		t.Fatal(err)
	}
	if format == "sarif" {
		return string(document.Runs[0].Results)
	}
	return string(document.Diagnostics)
}

func TestOnlyARealCleanReviewIsAnEmptyList(t *testing.T) {
	all := variants()
	for _, format := range listFormats {
		if got := entries(t, all["clean"], format); got != "[]" {
			t.Errorf("%s: a clean review gives %s", format, got)
		}
		for name, want := range map[string]string{
			"incomplete": "terminated", "interrupted": "INCOMPLETE", "planned": "Dry run",
			"empty": "Nothing was reviewed", "scripted": "SCRIPTED", "removed line": "before the change",
		} {
			if got := entries(t, all[name], format); !strings.Contains(got, want) {
				t.Errorf("%s, %s: no %q in %s", format, name, want, got)
			}
		}
		got := entries(t, all["removed line"], format)
		if strings.Contains(got, `": 3`) || strings.Contains(got, "suggestions") {
			t.Errorf("%s: a removed line is marked in the head: %s", format, got)
		}
	}
}

func TestRDJSONMessagesAreInertMarkdown(t *testing.T) {
	r := sample(pipeline.Complete)
	r.Findings[0].Title, r.Findings[0].Body = "@all", "/merge"
	if got := render(t, r, "rdjson"); strings.Contains(got, " @all") || strings.Contains(got, `\n/merge`) {
		t.Error(got)
	}
}

// These are the rules that GitHub adds to the schema's.
func TestSARIFSuitsCodeScanning(t *testing.T) {
	type text struct{ Text string }
	for name, r := range variants() {
		var log struct {
			Runs []struct {
				Tool struct {
					Driver struct {
						Rules []struct {
							ID                                      string
							ShortDescription, FullDescription, Help text
						}
					}
				}
				Invocations []struct{ ExecutionSuccessful bool }
				Results     []struct {
					RuleID              string
					Message             text
					PartialFingerprints map[string]string
					Locations           []struct {
						PhysicalLocation struct {
							ArtifactLocation struct{ URI string }
							Region           struct{ StartLine, EndLine int }
						}
					}
				}
			}
		}
		if err := json.Unmarshal([]byte(render(t, r, "sarif")), &log); err != nil {
			t.Fatal(err)
		}
		run, described := log.Runs[0], map[string]bool{}
		if run.Invocations[0].ExecutionSuccessful == (r.Status == pipeline.Incomplete || r.Status == pipeline.Planned) {
			t.Errorf("%s: %+v", name, run.Invocations)
		}
		for _, rule := range run.Tool.Driver.Rules {
			described[rule.ID] = rule.ShortDescription.Text != "" && rule.FullDescription.Text != "" &&
				rule.Help.Text != "" && len(rule.FullDescription.Text) <= 1024
		}
		for _, result := range run.Results {
			at := result.Locations[0].PhysicalLocation
			uri, err := url.Parse(at.ArtifactLocation.URI)
			if err != nil || uri.IsAbs() || uri.Path == "" || len(r.Findings) > 0 && uri.Path != r.Findings[0].Path ||
				at.Region.StartLine < 1 || at.Region.EndLine < at.Region.StartLine {
				t.Errorf("%s: bad location %+v", name, at)
			}
			message := result.Message.Text
			if !described[result.RuleID] || result.PartialFingerprints["primaryLocationLineHash"] == "" ||
				message == "" || strings.Contains(message, "](") || strings.Contains(message, "\x1b") {
				t.Errorf("%s: bad result %+v", name, result)
			}
		}
	}
}

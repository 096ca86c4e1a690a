package command

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/sdk"
)

// unfinished is a report in which the linter says that it failed.
type unfinished struct{ error }

// parse returns the diagnostics with their paths as printed, and no severity where they have none.
func (l *linter) parse(w workspace, out output) (found []sdk.Finding, err error) {
	switch l.Format {
	case "errorformat":
		return l.parseLines(w.hideSpaces(out.stdout + "\n" + out.stderr)), nil
	case "sarif":
		found, err = parseSARIF(out.stdout)
	case "rdjson":
		found, err = parseRDJSON(out.stdout)
	case "rdjsonl":
		found, err = parseRDJSONL(out.stdout)
	case "findings":
		found, err = parseFindings(out.stdout)
	default:
		err = errors.New("there is no such format")
	}
	if _, failed := errors.AsType[unfinished](err); failed || err == nil {
		return found, err
	}
	advice := "have it print that and nothing else, or change options.format"
	if l.golangci() {
		advice = "set format: sarif and command: [golangci-lint, run, --output.sarif.path=stdout, --show-stats=false]"
	}
	return nil, fmt.Errorf("did not print %s on standard output (%w); %s", l.Format, err, advice)
}

// diagnostic makes a finding whose title is the first line of the message.
func diagnostic(rule, message, link string) sdk.Finding {
	message = strings.TrimSpace(message)
	first, _, _ := strings.Cut(message, "\n")
	title := cmp.Or(clip(strings.TrimSpace(first), 160), rule, "Diagnostic without a message")
	f := sdk.Finding{Title: title, Body: message, Category: rule}
	if source := strings.TrimSpace(rule + " " + link); source != "" {
		f.Body += "\n\nRule: " + source
	}
	return f
}

// severities holds the levels of SARIF, rdjson (by name and by number) and errorformat.
var severities = map[string]sdk.Severity{
	"error": sdk.High, "1": sdk.High, "e": sdk.High,
	"warning": sdk.Medium, "2": sdk.Medium, "w": sdk.Medium,
	"info": sdk.Low, "3": sdk.Low, "i": sdk.Low, "note": sdk.Low, "n": sdk.Low, "none": sdk.Low,
}

func severity(level any) sdk.Severity { return severities[strings.ToLower(fmt.Sprint(level))] }

// space stands for a space in a file's name, which the pattern %f does not match.
const space = "\uF8FF"

// hideSpaces lets %f match the checkout's folder and the changed files.
func (w workspace) hideSpaces(text string) string {
	names := strings.Split(filepath.ToSlash(w.root), "/")
	for name := range w.added {
		names = append(names, strings.Split(name, "/")...)
	}
	slices.SortFunc(names, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, name := range names {
		if strings.Contains(name, " ") {
			pairs = append(pairs, name, strings.ReplaceAll(name, " ", space))
		}
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

func (l *linter) parseLines(text string) []sdk.Finding {
	// The scanner stops without a word at a line of 64 KiB.
	var short strings.Builder
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\r\n")
		short.WriteString(line[:min(len(line), 16<<10)] + "\n")
	}
	var found []sdk.Finding
	for scanner := l.patterns.NewScanner(strings.NewReader(short.String())); scanner.Scan(); {
		entry := scanner.Entry()
		if !entry.Valid {
			continue
		}
		f := diagnostic("", strings.ReplaceAll(entry.Text, space, " "), "")
		f.Path = strings.ReplaceAll(entry.Filename, space, " ")
		f.Line, f.EndLine, f.Severity = entry.Lnum, entry.EndLnum, severity(string(entry.Type))
		found = append(found, f)
	}
	// The name of this rule may come several lines after its diagnostic.
	if l.golangci() && len(found) > 0 && strings.Contains(short.String(), " (typecheck)\n") {
		found[0].Category = "typecheck"
	}
	return found
}

type rdRange struct{ Start, End struct{ Line, Column int } }

type rdDiagnostic struct {
	Message  string
	Severity any
	Code     struct{ Value, URL string }
	Location struct {
		Path  string
		Range rdRange
	}
	Suggestions []struct {
		Range rdRange
		Text  string
	}
}

func (d rdDiagnostic) finding(level any) (sdk.Finding, error) {
	if d.Message == "" {
		return sdk.Finding{}, errors.New(`a diagnostic has no "message"`)
	}
	f, at := diagnostic(d.Code.Value, d.Message, d.Code.URL), d.Location.Range
	f.Path, f.Line, f.EndLine = d.Location.Path, at.Start.Line, at.End.Line
	f.Severity = cmp.Or(severity(d.Severity), severity(level))
	// A finding's suggestion replaces its whole lines, so no other kind can be kept.
	if len(d.Suggestions) == 1 {
		start, end := d.Suggestions[0].Range.Start, d.Suggestions[0].Range.End
		if start.Column == 0 && end.Column == 0 && start.Line == f.Line &&
			max(start.Line, end.Line) == max(f.Line, f.EndLine) {
			f.Suggestion = d.Suggestions[0].Text
		}
	}
	return f, nil
}

func parseRDJSON(text string) ([]sdk.Finding, error) {
	// A clean report may leave "diagnostics" out, so only its other keys tell it from other JSON.
	var keys map[string]json.RawMessage
	if err := json.Unmarshal([]byte(text), &keys); err != nil {
		return nil, err
	}
	if keys == nil {
		return nil, errors.New("it is null")
	}
	for key := range keys {
		if keys["diagnostics"] == nil && key != "source" && key != "severity" {
			return nil, fmt.Errorf(`it has %q and no "diagnostics"`, key)
		}
	}
	var report struct {
		Severity    any
		Diagnostics []rdDiagnostic
	}
	if err := json.Unmarshal([]byte(text), &report); err != nil {
		return nil, err
	}
	var found []sdk.Finding
	for _, d := range report.Diagnostics {
		f, err := d.finding(report.Severity)
		if err != nil {
			return nil, err
		}
		found = append(found, f)
	}
	return found, nil
}

func parseRDJSONL(text string) ([]sdk.Finding, error) {
	var found []sdk.Finding
	for decoder := json.NewDecoder(strings.NewReader(text)); strings.TrimSpace(text[decoder.InputOffset():]) != ""; {
		var d rdDiagnostic
		if err := decoder.Decode(&d); err != nil {
			return nil, err
		}
		f, err := d.finding(nil)
		if err != nil {
			return nil, err
		}
		found = append(found, f)
	}
	return found, nil
}

func parseFindings(text string) ([]sdk.Finding, error) {
	var report struct {
		Status   string
		Findings []sdk.Finding
	}
	if err := json.Unmarshal([]byte(text), &report); err != nil {
		return nil, err
	}
	if report.Status != "" && report.Status != "complete" && report.Status != "empty" {
		return nil, unfinished{fmt.Errorf("gave its status as %q", report.Status)}
	}
	if report.Findings == nil {
		return nil, errors.New(`it has no "findings" list`)
	}
	for i, f := range report.Findings {
		if f.Path == "" || f.Title == "" {
			return nil, fmt.Errorf(`finding %d needs a "path" and a "title"`, i+1)
		}
	}
	return report.Findings, nil
}

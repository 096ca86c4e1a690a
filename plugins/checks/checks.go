// Package checks is the reviewer that needs no model: it finds conflict markers, credentials, characters that
// reorder text, #! lines that end in CRLF, and broken JSON, YAML or Go syntax in what a change adds.
package checks

import (
	"context"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/secret"
)

// New returns the reviewer.
func New() *sdk.Reviewer {
	return &sdk.Reviewer{
		Name: "checks", Version: "1",
		Doc:    "Finds conflict markers, credentials, reordered text and broken syntax, without a model.",
		Review: review,
	}
}

// source is a changed file with its whole text at the head.
type source struct {
	sdk.File
	lines []string
}

func review(ctx context.Context, in sdk.Input) ([]sdk.Finding, error) {
	root, err := os.OpenRoot(in.Root)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	var findings []sdk.Finding
	for _, file := range in.Files {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if file.Change == "deleted" || file.Type == "symlink" || file.Type == "submodule" || file.Diff == "" {
			continue
		}
		data, err := root.ReadFile(file.Path)
		if err == nil {
			data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
		}
		if err != nil {
			return nil, fmt.Errorf("read %q from the snapshot: %w", file.Path, err)
		}
		src := source{file, strings.Split(strings.ReplaceAll(string(data), "\r\n", "\n"), "\n")}
		findings = append(findings, src.credentials()...)
		if src.fixture() {
			continue
		}
		findings = append(append(findings, src.reordered()...), src.shebang(data)...)
		// A conflict breaks the syntax too, and one finding is enough.
		if conflicts := src.conflicts(); len(conflicts) > 0 {
			findings = append(findings, conflicts...)
		} else {
			findings = append(findings, src.syntax()...)
		}
	}
	return findings, nil
}

// fixture reports whether the file is test input, which is often broken on purpose.
func (s source) fixture() bool {
	names := []string{"testdata", "test-data", "test_data", "fixture", "fixtures", "snapshots"}
	return slices.ContainsFunc(strings.Split(strings.ToLower(path.Dir(s.Path)), "/"), func(folder string) bool {
		return slices.Contains(names, strings.Trim(folder, "_"))
	})
}

func (s source) line(number int) string {
	if number < 1 || number > len(s.lines) {
		return ""
	}
	return s.lines[number-1]
}

// finding masks before it cuts, since half a credential has no shape to be known by.
func (s source) finding(line int, severity sdk.Severity, category, title, body string) sdk.Finding {
	evidence := []rune(secret.Mask(strings.TrimSpace(s.line(line))))
	return sdk.Finding{
		Path: s.Path, Line: line, Severity: severity, Category: category, Confidence: 100,
		Title: title, Body: secret.Mask(body), Evidence: string(evidence[:min(len(evidence), 200)]),
	}
}

// A row of "=" is no sign of a conflict by itself: Markdown and reStructuredText underline with it.
var marker = regexp.MustCompile(`^\x{feff}?(<{7}|>{7})( [^<>\s]|$)`)

func (s source) conflicts() []sdk.Finding {
	var findings []sdk.Finding
	open := false
	for number, text := range s.Added() {
		match := marker.FindStringSubmatch(text)
		if match == nil || s.quoted(number) {
			continue
		}
		opens := match[1][0] == '<'
		// Git labels its markers. A bare row counts only as the end of a conflict.
		if (opens || !open) && match[2] != "" {
			findings = append(findings, s.finding(number, sdk.High, "conflict", "Merge conflict marker",
				"A merge was left unfinished here. Keep the right side of the conflict and remove the markers."))
		}
		open = opens
	}
	return findings
}

// quoted reports whether a line is in a Markdown code block, where docs show what a conflict looks like.
func (s source) quoted(number int) bool {
	if !slices.Contains([]string{".md", ".mdx", ".markdown"}, strings.ToLower(path.Ext(s.Path))) {
		return false
	}
	inside := false
	for _, text := range s.lines[:min(number, len(s.lines))] {
		if text = strings.TrimSpace(text); strings.HasPrefix(text, "```") || strings.HasPrefix(text, "~~~") {
			inside = !inside
		}
	}
	return inside
}

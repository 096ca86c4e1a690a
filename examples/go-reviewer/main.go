// Command go-reviewer reports tests that a change skips.
package main

import (
	"context"
	"strings"

	"github.com/empanel-dev/empanel/sdk"
)

func main() {
	sdk.Serve(&sdk.Reviewer{Name: "skips", Doc: "Reports Go tests that a change skips.", Review: review})
}

func review(_ context.Context, in sdk.Input) (findings []sdk.Finding, _ error) {
	for _, file := range in.Files {
		for line, text := range file.Added() {
			if strings.HasSuffix(file.Path, "_test.go") && strings.Contains(text, "t.Skip") {
				findings = append(findings, sdk.Finding{
					Path: file.Path, Line: line, Evidence: text, Severity: sdk.Medium,
					Title: "A test is skipped", Body: "Mend the test, or delete it.",
				})
			}
		}
	}
	return findings, nil
}

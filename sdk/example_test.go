package sdk_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/empanel-dev/empanel/sdk"
)

func ExampleReviewer() {
	reviewer := &sdk.Reviewer{
		Name: "no-sleep",
		Review: func(_ context.Context, in sdk.Input) (findings []sdk.Finding, _ error) {
			for _, file := range in.Files {
				for number, text := range file.Added() {
					if strings.Contains(text, "time.Sleep") {
						findings = append(findings,
							sdk.Finding{Path: file.Path, Line: number, Severity: sdk.Low, Title: "A test sleeps"})
					}
				}
			}
			return findings, nil
		},
	}
	// A plugin's main function would end with sdk.Serve(reviewer).
	findings, _ := reviewer.Review(context.Background(), sdk.Input{Files: []sdk.File{
		{Path: "pay_test.go", Diff: "@@ -7 +7,2 @@\n go pay()\n+time.Sleep(time.Second)\n"},
	}})
	fmt.Printf("%s:%d: %s\n", findings[0].Path, findings[0].Line, findings[0].Title)
	// Output: pay_test.go:8: A test sleeps
}

func ExampleExecutor() {
	executor := &sdk.Executor{
		Name: "offline",
		Prompt: func(context.Context, sdk.Setup, sdk.Prompt) sdk.Outcome {
			return sdk.Failure{Reason: sdk.StopError, Message: "no key is set", Permanent: true}
		},
	}
	switch outcome := executor.Prompt(context.Background(), sdk.Setup{}, sdk.Prompt{Text: "Review this."}).(type) {
	case sdk.Success:
		fmt.Println("answered:", outcome.Text)
	case sdk.Failure:
		fmt.Println("failed:", outcome.Message)
	}
	// Output: failed: no key is set
}

package sdktest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/empanel-dev/empanel/sdk"
)

// Context runs a context stage on the fixture over real gRPC, and returns the text that calls would be shown.
// The error is one for which the host would refuse the options or call the review incomplete.
func Context(t testing.TB, stage *sdk.Stage, fixture Fixture) (string, error) {
	t.Helper()
	client, change, err := fixture.start(t, stage)
	if err != nil {
		return "", err
	}
	return client.Context(t.Context(), change)
}

// Filter is [Context] for a filter. A finding with no id gets its number in the list, from "1".
func Filter(t testing.TB, stage *sdk.Stage, fixture Fixture, findings ...sdk.Candidate) ([]sdk.Verdict, error) {
	t.Helper()
	client, change, err := fixture.start(t, stage)
	if err != nil {
		return nil, err
	}
	findings = slices.Clone(findings)
	for i := range findings {
		if findings[i].ID == "" {
			findings[i].ID = fmt.Sprint(i + 1)
		}
	}
	return client.Filter(t.Context(), change, findings)
}

func (f Fixture) start(t testing.TB, stage *sdk.Stage) (client *sdk.Client, change sdk.Change, err error) {
	t.Helper()
	client, change = sdk.NewClient(serve(t, stage)), sdk.Change{Branch: f.Branch, Root: f.write(t), Files: f.files()}
	if stage.Checkout {
		change.Checkout = f.write(t)
	}
	if change.Options, err = f.options(stage.Options); err != nil {
		return nil, change, fmt.Errorf("options: %w", err)
	}
	_, err = client.Check(t.Context(), sdk.Setup{Options: change.Options})
	return client, change, err
}

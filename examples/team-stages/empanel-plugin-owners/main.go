// Command empanel-plugin-owners is a filter that sorts findings by the owners of their files in CODEOWNERS.
package main

import (
	"context"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/sdk"
)

type options struct {
	Drop  []string `json:"drop,omitempty" jsonschema:"Drop all but critical findings in files that only these own."`
	Raise []string `json:"raise,omitempty" jsonschema:"Make medium findings high in files that one of these owns."`
}

var stage = &sdk.Stage{
	Name: "owners", Version: "1.0.0", Doc: "Drops or raises findings by their files' owners in CODEOWNERS.",
	Options: sdk.Schema[options](), Checkout: true, Filter: filter,
}

func main() { sdk.Serve(stage) }

func filter(_ context.Context, change sdk.Change, findings []sdk.Candidate) (verdicts []sdk.Verdict, _ error) {
	var o options
	if err := change.Options.Decode(&o); err != nil {
		return nil, err
	}
	// In a gate the checkout is the target's, so a change cannot hand its files to another owner.
	rules, err := readRules(change.Checkout)
	if err != nil {
		return nil, err
	}
	for _, f := range findings {
		owners := rules.owners(f.Path)
		switch {
		case count(owners, o.Raise) > 0:
			if f.Severity == sdk.Medium {
				verdicts = append(verdicts, sdk.Verdict{ID: f.ID, Severity: sdk.High})
			}
		case len(owners) > 0 && count(owners, o.Drop) == len(owners) && f.Severity != sdk.Critical:
			reason := "The file belongs to " + strings.Join(owners, ", ") + "."
			verdicts = append(verdicts, sdk.Verdict{ID: f.ID, Drop: reason})
		}
	}
	return verdicts, nil
}

func count(owners, listed []string) (n int) {
	for _, owner := range owners {
		if slices.ContainsFunc(listed, func(name string) bool { return strings.EqualFold(name, owner) }) {
			n++
		}
	}
	return n
}

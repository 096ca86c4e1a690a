// Command step-reviewer scans for SQL that is built from strings, and asks the model about the hits alone.
package main

import (
	"context"
	"fmt"
	"regexp"

	"github.com/empanel-dev/empanel/sdk"
)

var reviewer = &sdk.Reviewer{Name: "sql", Doc: "Asks the model about SQL that is built from strings.", Step: step}

func main() { sdk.Serve(reviewer) }

var built = regexp.MustCompile(`\b(SELECT|INSERT|UPDATE|DELETE)\b.*(%[sv]|["'] *\+|\{\w+\})`)

func step(_ context.Context, in sdk.Input) (sdk.Next, error) {
	// The scan reads every file, so all are covered even where the model sees only some.
	done := sdk.Done{Covered: in.Paths()}
	if len(in.Answers) > 0 {
		done.Findings = in.Answers[0].Findings
		return done, nil
	}
	call := sdk.Call{Brief: "These lines build SQL from strings. Report one only if a user's input can reach it."}
	for _, file := range in.Files {
		var hits []int
		for line, text := range file.Added() {
			if built.MatchString(text) {
				hits = append(hits, line)
			}
		}
		if len(hits) > 0 {
			call.Files = append(call.Files, file.Path)
			call.Brief += fmt.Sprintf("\n%q, lines %v", file.Path, hits)
		}
	}
	if len(call.Files) == 0 {
		return done, nil
	}
	return sdk.Ask{Calls: []sdk.Call{call}}, nil
}

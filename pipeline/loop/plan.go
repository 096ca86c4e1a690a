package loop

import "github.com/empanel-dev/empanel/pipeline"

// ReadPlan reads the plan that a change carries out, as the loop shows it to reviewers.
func ReadPlan(path string) (pipeline.Context, error) {
	text, err := readDocument(path)
	return pipeline.Context{Title: "The plan that this change carries out", Text: text}, err
}

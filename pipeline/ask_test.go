package pipeline_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

func TestAQuestionAboutAFindingFitsAnyChange(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	var long strings.Builder
	for n := 1; n <= 3000; n++ {
		fmt.Fprintf(&long, "value_%d = 0\n", n)
	}
	l.write(map[string]string{"long.py": long.String()})
	l.config["max_shard_tokens"] = 2000
	request, q := l.request(), pipeline.Question{Label: "ask", Brief: "Why?"}
	if _, err := pipeline.Ask(t.Context(), request, q); err == nil || len(l.seen("", "")) > 0 {
		t.Fatalf("a question about all of a change must see all of it: %v", err)
	}
	q.About = &sdk.Finding{Path: "long.py", Line: 2000}
	must(pipeline.Ask(t.Context(), request, q))
	if text := l.seen("", "ask")[0].Text; !strings.Contains(text, "value_2000 ") || strings.Contains(text, "value_1 ") {
		t.Errorf("the prompt is not of the lines around the finding:\n%s", text)
	}
}

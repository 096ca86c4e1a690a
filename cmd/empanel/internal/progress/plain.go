package progress

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/report"
)

// lines says in words what is worth knowing of an event.
func lines(e pipeline.Event) []string {
	who := "  " + e.Label
	if e.Shard > 0 {
		who += fmt.Sprintf(", part %d", e.Shard)
	}
	var line string
	switch e.Event {
	case pipeline.RunStart:
		if e.Plan.Status == pipeline.Empty {
			return nil
		}
		line = "Reviewing " + e.Plan.Change.Description
	case pipeline.StageStart:
		line = e.Stage
	case pipeline.CallStart:
		line = who + ": asking " + cmp.Or(e.Model, "the default model")
		line += map[string]string{"repair": " to repair its answer", "coverage": " to cover the right files"}[e.Purpose]
	case pipeline.CallWait:
		line = who + ": " + e.Action
	case pipeline.CallProgress:
		// Of all that an executor does, a log needs only why it does nothing.
		if !strings.HasPrefix(e.Action, "waiting") && !strings.HasPrefix(e.Action, "retry") {
			return nil
		}
		line = who + ": " + e.Action
	case pipeline.ReviewerRetry, pipeline.UnitRetry:
		line = fmt.Sprintf("%s: %s; recovering with the same call (attempt %d)", who, e.Error, e.Attempt)
	case pipeline.ReviewerFailed, pipeline.UnitFailed:
		line = fmt.Sprintf("%s: FAILED (%s): %s", who, e.StopReason, e.Error)
	case pipeline.ReviewerComplete, pipeline.UnitComplete:
		line = who + ": done"
		if e.Findings == 1 {
			line += ", 1 finding raised"
		} else if e.Findings > 1 {
			line += fmt.Sprintf(", %d findings raised", e.Findings)
		}
		if e.Cached {
			line += " (saved from an earlier run)"
		} else if e.Usage.Tokens() > 0 {
			line += " (" + report.Spent(e.Usage) + ")"
		}
	case pipeline.RunComplete:
		if e.Status == pipeline.Empty {
			return nil
		}
	default:
		return nil
	}
	return []string{line}
}

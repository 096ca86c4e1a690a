package report

import (
	"io"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

func writeCodeQuality(w io.Writer, r *pipeline.Result, _ Options) error {
	levels := map[sdk.Severity]string{
		sdk.Critical: "blocker", sdk.High: "critical", sdk.Medium: "major", sdk.Low: "minor", "": "info",
	}
	issues := []object{}
	for _, a := range annotations(r) {
		if a.rule != ruleFinding {
			a.id += "/" + r.RunID // GitLab hides an entry whose fingerprint the target branch has too.
		}
		issues = append(issues, object{
			"description": a.text(), "check_name": a.rule, "fingerprint": a.id, "severity": levels[a.severity],
			"location": object{"path": a.path, "lines": object{"begin": max(a.line, 1), "end": max(a.endLine, 1)}},
		})
	}
	return encode(w, issues)
}

package report

import (
	"io"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
)

func writeRDJSON(w io.Writer, r *pipeline.Result, _ Options) error {
	diagnostics := []object{}
	for _, a := range annotations(r) {
		location := object{"path": a.path}
		diagnostic := object{
			// reviewdog posts the message as Markdown.
			"message":  strings.TrimSpace(inline(a.title) + "\n\n" + paragraphs(a.body)),
			"severity": a.level("ERROR", "WARNING", "INFO"), "code": object{"value": a.rule}, "location": location,
		}
		if a.line > 0 {
			// Without columns a range is whole lines, the last included.
			location["range"] = object{"start": object{"line": a.line}, "end": object{"line": a.endLine}}
		}
		if a.suggestion != "" {
			text := strings.TrimSuffix(a.suggestion, "\n")
			diagnostic["suggestions"] = []object{{"range": location["range"], "text": text}}
		}
		diagnostics = append(diagnostics, diagnostic)
	}
	return encode(w, object{"source": object{"name": "empanel"}, "diagnostics": diagnostics})
}

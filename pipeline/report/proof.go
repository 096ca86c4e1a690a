package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/internal/finding"
)

// shownProof is a finding's proof as every format gives it.
type shownProof struct {
	// Headline says what the two trees did. The rest is empty unless the head showed the defect.
	Headline, Command, Lines string
	Files                    []proofFile
}

type proofFile struct{ Path, Text string }

// proofOf returns nil for a finding that came before no prove stage.
func proofOf(f pipeline.Finding) *shownProof {
	p := f.Proof
	if p == nil {
		return nil
	}
	shown := &shownProof{}
	switch {
	case f.Reproduced() && p.Base == finding.BasePasses:
		shown.Headline = "Reproduced: this fails on the change, and passes on the base."
	case f.Reproduced():
		shown.Headline = "Reproduced: this fails on the change. On the base it cannot run, or fails another way."
	case p.State == pipeline.NotTried:
		shown.Headline = "No proof was tried: " + sentence(p.Reason)
	default:
		shown.Headline = "Not reproduced: " + sentence(p.Reason)
	}
	if f.Advisory {
		shown.Headline += " It fails no gate."
	}
	if p.Base != "" {
		shown.Command, shown.Lines = p.Command, tellingLines(p.Output, p.Expect)
		for _, path := range slices.Sorted(maps.Keys(p.Files)) {
			shown.Files = append(shown.Files, proofFile{path, p.Files[path]})
		}
	}
	return shown
}

// tellingLines returns the first line that shows the defect, with one before it and two after.
func tellingLines(output, expect string) string {
	before, _, _ := strings.Cut(output, expect)
	lines, at := strings.Split(strings.TrimRight(output, "\n"), "\n"), strings.Count(before, "\n")
	var kept []string
	for _, line := range lines[max(0, at-1):min(len(lines), at+3)] {
		if strings.Trim(line, " \t\r-=_^~") != "" { // Test runners draw rules.
			kept = append(kept, fmt.Sprintf("%.240s", strings.TrimRight(line, " \r")))
		}
	}
	return strings.Join(kept, "\n")
}

// Transcript is the command and the lines that matter, as a terminal would show them.
func (p shownProof) Transcript() string {
	if p.Command == "" {
		return ""
	}
	return "$ " + p.Command + "\n" + p.Lines
}

// mark is the finding's severity, and says so if it was reproduced, and if it is new or still open.
func mark(f pipeline.Finding) string {
	text := severity(f)
	if f.Reproduced() {
		text += ", reproduced"
	}
	if state := standing(f); state != "" {
		text += ", " + state
	}
	return text
}

func (p *page) proof(f pipeline.Finding) {
	shown := proofOf(f)
	if shown == nil {
		return
	}
	style := faint
	if f.Reproduced() {
		style = bold
	}
	p.prose(style, "  ", shown.Headline)
	for line := range strings.Lines(shown.Transcript()) {
		p.line("", "    ", strings.TrimRight(line, "\n"))
	}
	if len(shown.Files) > 0 {
		p.line(faint, "  ", "To keep it as a test: empanel proof "+f.ID)
	}
}

func markdownProof(f pipeline.Finding) (blocks []string) {
	shown := proofOf(f)
	if shown == nil {
		return nil
	}
	var files strings.Builder
	for _, file := range shown.Files {
		files.WriteString(codeSpan(file.Path) + "\n\n" + codeBlock("text", file.Text))
	}
	blocks = append(blocks, inline(shown.Headline)+"\n\n"+codeBlock("text", shown.Transcript()))
	if files.Len() > 0 {
		blocks = append(blocks, details("The proof", files.String()))
	}
	return blocks
}

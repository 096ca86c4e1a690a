package report

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

// maxComment leaves room for a marker within GitHub's 65,536 characters.
const maxComment = 56_000

// GitLab does not run a quick action in a code block, but its idea of where one ends is not Markdown's.
var quickAction = regexp.MustCompile(`(?im)^/[a-z_]+(\s|$)`)

func defuse(markdown string) string { return quickAction.ReplaceAllString(markdown, " $0") }

// Inert is text from a model, a change or a person as Markdown in which it stays text: it mentions nobody, runs no
// command and holds no markup but code.
func Inert(text string) string { return defuse(strings.TrimSpace(paragraphs(text))) }

// Verdict is one line that says how the run ended.
func Verdict(r *pipeline.Result) string {
	if r.Scripted {
		return scriptedNotice
	}
	return verdict(r)
}

// Comment is a finding as Markdown for its own line of a pull request. With a fence tag, such as
// "suggestion", its suggestion is one that the forge can apply.
func Comment(f pipeline.Finding, tag string) string {
	// A suggestion that has to be altered to be shown would write the alteration into the code.
	if plain := strings.ReplaceAll(f.Suggestion, "\r\n", "\n"); defuse(Printable(plain)) != plain {
		tag = ""
	}
	f.State, f.Recheck = "", "" // The comment outlasts this review.
	head := fmt.Sprintf("**%s: %s**\n\n", mark(f), inline(f.Title))
	foot := "<sub>" + inline(credit(f, "`")) + "</sub>\n"
	return fit(head, findingBlocks(f, tag), foot, maxComment)
}

// Summary is a complete result as Markdown for a pull request's page. It lists every finding, and
// gives in full those whose id has no comment of its own. A low one is folded to a line.
func Summary(r *pipeline.Result, commented map[string]bool) string {
	return SummaryWithin(r, commented, maxComment)
}

// SummaryWithin is [Summary] in at most limit bytes.
func SummaryWithin(r *pipeline.Result, commented map[string]bool, limit int) string {
	r = withStates(r)
	head := fmt.Sprintf("## empanel\n\n**%s** This is about commit %.12s.\n\n", Verdict(r), r.Change.HeadCommit)
	var blocks, whole []string
	for _, note := range r.Notes {
		blocks = append(blocks, "> "+inline(note)+"\n\n")
	}
	for _, f := range r.Findings {
		if !minor(f) || commented[f.ID] {
			blocks = append(blocks,
				fmt.Sprintf("- **%s** %s %s (%s)\n", mark(f), codeSpan(place(f)), inline(f.Title), codeSpan(f.ID)))
		}
		if !commented[f.ID] {
			whole = append(whole, markdownFinding(f))
		}
	}
	blocks = append(append(blocks, "\n", markdownFixed(r)), whole...)
	unconfirmed, _ := setAside(r)
	blocks = append(blocks, markdownAside(unconfirmedTitle, unconfirmed))
	if r.Summary != "" {
		blocks = append(blocks, details("What the change does", paragraphs(r.Summary)))
	}
	foot := fmt.Sprintf("---\n\n- %d of %s reviewed, %d skipped; %s dropped or dismissed\n",
		len(filesIn(r, pipeline.Reviewed, pipeline.Reused)), count(len(r.Files), "changed file"),
		len(filesIn(r, pipeline.Skipped)), count(len(r.Dropped), "finding"))
	return fit(head, append(blocks, markdownSkipped(r)), foot+markdownFooter(r), limit)
}

// fit leaves out whole blocks, because a cut could open a fence and turn code into live text.
func fit(head string, blocks []string, foot string, limit int) string {
	var out strings.Builder
	cut := false
	for _, block := range blocks {
		if block = defuse(block); len(head)+out.Len()+len(block)+len(foot) > limit {
			cut = true
			continue
		}
		out.WriteString(block)
	}
	if cut {
		out.WriteString("\n**Some of this is too long for a comment. The run's report has all of it.**\n\n")
	}
	return head + out.String() + foot
}

var (
	commandText     = strings.NewReplacer("%", "%25", "\n", "%0A", "##[", "## [")
	commandProperty = strings.NewReplacer("%", "%25", "\n", "%0A", "##[", "## [", ":", "%3A", ",", "%2C")
)

// Annotations gives the findings as workflow commands, which GitHub Actions shows on their lines.
func Annotations(r *pipeline.Result) string {
	var out strings.Builder
	for _, f := range r.Findings {
		level, lines := "warning", ""
		if f.Severity.Rank() >= sdk.High.Rank() && !f.Advisory {
			level = "error"
		}
		if f.Anchored && f.Side != "old" {
			lines = fmt.Sprintf(",line=%d,endLine=%d", f.Line, max(f.Line, f.EndLine))
		}
		fmt.Fprintf(&out, "::%s file=%s%s,title=%s::%s\n", level, commandProperty.Replace(Line(f.Path)), lines,
			commandProperty.Replace(Line(f.Title)), commandText.Replace(Printable(f.Body)))
	}
	return out.String()
}

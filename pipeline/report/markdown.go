package report

import (
	"fmt"
	"html"
	"io"
	"regexp"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
)

func writeMarkdown(w io.Writer, r *pipeline.Result, _ Options) error {
	var out strings.Builder
	out.WriteString("## " + verdict(r) + "\n\n")
	if r.Scripted {
		out.WriteString("**" + scriptedNotice + "**\n\n")
	}
	for _, note := range r.Notes {
		out.WriteString("> " + inline(note) + "\n\n")
	}
	out.WriteString("Change: " + inline(r.Change.Description) + "\n\n")
	switch r.Status {
	case pipeline.Incomplete:
		out.WriteString(codeBlock("text", Failures(r)))
	case pipeline.Planned:
		var plan page
		plan.plan(r)
		out.WriteString(codeBlock("text", plan.String()))
	case pipeline.Complete:
		out.WriteString(paragraphs(r.Summary))
	case pipeline.Empty:
	}
	for _, f := range r.Findings {
		out.WriteString(markdownFinding(f))
	}
	out.WriteString(markdownFixed(r))
	unconfirmed, rejected := setAside(r)
	out.WriteString(markdownAside(unconfirmedTitle, unconfirmed) + markdownAside("Dropped", rejected))
	out.WriteString(markdownSkipped(r))
	if rows := costs(r); len(rows) > 0 {
		out.WriteString(details("Spent", codeBlock("text", strings.Join(rows, "\n"))))
	}
	if ran(r) {
		out.WriteString(markdownFooter(r))
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func markdownFinding(f pipeline.Finding) string {
	var excerpt strings.Builder
	for _, line := range f.Excerpt {
		fmt.Fprintf(&excerpt, "%4d | %s\n", line.Number, line.Text)
	}
	for line := range strings.Lines(unplacedQuote(f)) {
		excerpt.WriteString("quoted | " + line)
	}
	body := fmt.Sprintf("%s\n\n%s%s<sub>%s</sub>\n\n", codeSpan(place(f)), codeBlock("text", excerpt.String()),
		strings.Join(findingBlocks(f, ""), ""), inline(credit(f, "`")))
	if minor(f) {
		// A forge reads no Markdown in a summary tag, and acts on no mention in a code tag.
		return details(fmt.Sprintf("<b>%s</b> <code>%s</code>", mark(f),
			html.EscapeString(Line(place(f)+" "+f.Title))), body)
	}
	return fmt.Sprintf("### %s: %s\n\n%s", mark(f), inline(f.Title), body)
}

func markdownAside(title string, findings []pipeline.Finding) string {
	var items []string
	for _, f := range findings {
		words := sentence(f.Title) + " " + fateOf(f).String()
		if f.Unconfirmed {
			words = fmt.Sprintf("%s (%s, %s)", f.Title, f.Severity, f.Reason)
		}
		items = append(items, codeSpan(place(f))+" "+inline(words))
	}
	return folded(title+": "+count(len(items), "finding"), items)
}

func markdownFixed(r *pipeline.Result) string {
	var items []string
	for _, f := range r.Fixed {
		items = append(items, codeSpan(lastPlace(f))+" "+inline(fixedWords(f)))
	}
	return folded("Fixed: "+count(len(items), "finding"), items)
}

// findingBlocks is all that is said of a finding below its title. The tag is as for [Comment].
func findingBlocks(f pipeline.Finding, tag string) []string {
	blocks := []string{paragraphs(explanation(f))}
	if others := alsoAt(f, "`"); others != "" {
		blocks = append(blocks, inline(others)+"\n\n")
	}
	if why := stillOpen(f); why != "" {
		blocks = append(blocks, inline(why)+"\n\n")
	}
	blocks = append(blocks, markdownProof(f)...)
	suggestion := codeBlock(tag, f.Suggestion)
	if f.Suggestion != "" && tag == "" {
		suggestion = "Suggestion:\n\n" + suggestion
	}
	blocks = append(blocks, suggestion)
	if f.NeedsDecision != "" {
		blocks = append(blocks, "**Your decision:** "+inline(f.NeedsDecision)+"\n\n")
	}
	return blocks
}

func markdownSkipped(r *pipeline.Result) string {
	var skipped []string
	for _, f := range filesIn(r, pipeline.Skipped) {
		skipped = append(skipped, codeSpan(f.Path)+": "+inline(f.Reason))
	}
	return folded(skippedTitle(r)+": "+count(len(skipped), "file"), skipped)
}

func markdownFooter(r *pipeline.Result) (text string) {
	for _, line := range footer(r) {
		text += "- " + inline(line) + "\n"
	}
	return text
}

func folded(title string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	return details(title, "- "+strings.Join(items, "\n- ")+"\n\n")
}

func details(title, body string) string {
	return "<details><summary>" + title + "</summary>\n\n" + body + "</details>\n\n"
}

var (
	backticks = regexp.MustCompile("`+")
	// A token is a code span, or a word that a forge would act on: a mention, a reference or an address.
	token = regexp.MustCompile("`[^`]+`|\\B@[\\w/.-]*\\w|[\\w/.-]*\\w#\\d+\\b" +
		"|(?i:\\b(https?://|www\\.))[^\\s`]*[^\\s`.,;:)]")
	// The zero-width space keeps "#2" from linking to an issue.
	markup = strings.NewReplacer(`\`, `\\`, "`", "\\`", "*", `\*`, "_", `\_`, "[", `\[`, "]", `\]`, "|", `\|`,
		"~", `\~`, "<", "&lt;", ">", "&gt;", "&", "&amp;", "#", "\\#\u200b", "@", "@\u200b")
	// At the start of a line these make a list, a rule or a GitLab quick action.
	blockStart = regexp.MustCompile(`^(\d*)([-+=/.)])`)
)

// inline makes one line of Markdown that shows the text and does nothing else. Code spans survive.
func inline(text string) string {
	text = strings.TrimSpace(Line(text))
	var out strings.Builder
	at := 0
	for _, match := range token.FindAllStringIndex(text, -1) {
		out.WriteString(markup.Replace(text[at:match[0]]))
		if at > 0 && at == match[0] || strings.HasSuffix(text[at:match[0]], "`") {
			out.WriteString(" ") // Backticks that touch would form one longer delimiter.
		}
		out.WriteString(codeSpan(strings.Trim(text[match[0]:match[1]], "`")))
		at = match[1]
	}
	return blockStart.ReplaceAllString(out.String()+markup.Replace(text[at:]), `$1\$2`)
}

// paragraphs is inline for text of several lines. Fenced code in it stays code, with no language,
// so that it cannot become a suggestion.
func paragraphs(text string) string {
	var out, code strings.Builder
	inCode := false
	for line := range strings.Lines(text) {
		switch {
		case strings.HasPrefix(strings.TrimSpace(line), "```"):
			if inCode = !inCode; !inCode {
				out.WriteString("\n" + codeBlock("", code.String()))
				code.Reset()
			}
		case inCode:
			code.WriteString(line)
		default:
			out.WriteString(inline(line) + "\n")
		}
	}
	if out.Len() > 0 {
		out.WriteString("\n")
	}
	return out.String() + codeBlock("", code.String())
}

// fence returns a run of backticks longer than any in the text.
func fence(text string, least int) string {
	for _, run := range backticks.FindAllString(text, -1) {
		least = max(least, len(run)+1)
	}
	return strings.Repeat("`", least)
}

func codeSpan(text string) string {
	mark := fence(text, 1)
	if len(mark) > 1 {
		text = " " + text + " "
	}
	return mark + Line(text) + mark
}

func codeBlock(language, text string) string {
	if text == "" {
		return ""
	}
	mark := fence(text, 3)
	return mark + language + "\n" + strings.TrimRight(Printable(text), "\n") + "\n" + mark + "\n\n"
}

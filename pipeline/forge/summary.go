package forge

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline/internal/memory"
	"github.com/empanel-dev/empanel/pipeline/report"
)

// summary is our one comment on the request as a whole. After its marker and its record it has a banner, which is
// written from those two, and then the report of the last complete review.
type summary struct {
	comment
	exists bool
	marker marker
	record
	report string
}

const (
	// reportStart is a line that no text in the banner can be.
	reportStart = "<!-- empanel-report -->"
	outOfDate   = "**Out of date: the request has changed, and no newer review has been published.**"
	// maxBody is within GitHub's 65,536 characters. A new report leaves spareBody for the banner and record to grow.
	maxBody, spareBody = 64_000, 8_000
	shownDecisions     = 20
)

// summary returns one that does not exist if the request has none, or with an error.
func (c *Client) summary(ctx context.Context) (*summary, error) {
	none := &summary{marker: marker{Kind: summaryKind, Pipeline: c.pipeline, Closed: true}}
	notes, err := c.service.notes(ctx)
	if err != nil || len(notes) == 0 {
		return none, err
	}
	me, err := c.me(ctx)
	ours := c.ours(notes, summaryKind, me)
	if err != nil || len(ours) == 0 {
		return none, err
	}
	s := &summary{comment: ours[0].comment, exists: true, marker: ours[0].marker}
	if s.record, s.report, err = readRecord(strings.ReplaceAll(ours[0].text, "\r\n", "\n")); err != nil {
		return none, err
	}
	if _, text, ok := strings.Cut(s.report, "\n"+reportStart); ok && s.Head != "" {
		s.report = text
	}
	s.report = strings.TrimSpace(strings.TrimPrefix(s.report, outOfDate))
	return s, nil
}

// top is all of the comment that comes before the report.
func (s *summary) top() string {
	blocks := []string{s.line()}
	_, overridden := s.override(s.Head, s.Target)
	switch n := s.failing(); {
	case s.Notice != "":
		blocks = append(blocks, s.Notice)
	case n > 0 && !s.marker.Closed && !overridden:
		blocks = append(blocks, fmt.Sprintf("**The check fails. Open findings that are %s or worse: %d.** "+
			"Fix each one and push. If one is wrong or can stay, someone who can write to the repository "+
			"can comment `/empanel dismiss ID REASON`.", s.FailOn, n))
	}
	for _, d := range last(s.Decisions, shownDecisions) {
		blocks = append(blocks, fmt.Sprintf("> %s %s on %s: %s",
			inline("@"+d.Who), d.what(), d.At.Format(time.DateOnly), inline(d.Why)))
	}
	if s.Lost > 0 {
		blocks = append(blocks, fmt.Sprintf("> There is no room to remember the %d least severe findings. "+
			"The next review will be of the whole change.", s.Lost))
	}
	if s.marker.Closed && s.report != "" {
		blocks = append(blocks, outOfDate)
	}
	return s.marker.over(strings.Join(append(blocks, reportStart), "\n\n") + "\n\n")
}

func (d decision) what() string {
	switch {
	case d.Restores:
		return "restored the finding `" + d.Finding + "`"
	case d.Finding != "":
		return "dismissed the finding `" + d.Finding + "`"
	case d.Ended:
		return fmt.Sprintf("gave an override, which has since ended, for commit %.12s", d.Head)
	}
	return fmt.Sprintf("overrode the check for commit %.12s", d.Head)
}

// strike marks a finding's line in the report, and the verdict that counted it.
func (s *summary) strike(id string) {
	line := regexp.MustCompile("(?m)^- \\*\\*[^*]*\\*\\* (.* \\(`" + regexp.QuoteMeta(id) + "`\\))$")
	s.report = line.ReplaceAllString(s.report, "- Dismissed: ~~$1~~")
	const about, before = "** This is about commit ", "** That was before the dismissals above, and is about commit "
	if !strings.Contains(s.report, before) {
		s.report = strings.Replace(s.report, about, before, 1)
	}
}

// inline is text on one line of a comment, where it stays text.
func inline(text string) string {
	return report.Inert(strings.ReplaceAll(report.Line(text), "```", "'''"))
}

// save posts or edits the comment. Whoever calls it has just read it, as a forge has no way to lock one.
func (c *Client) save(ctx context.Context, s *summary) (err error) {
	top := s.top()
	if len(top)+len(s.report) > maxBody {
		s.report = "There is no more room for the last review's report. `/empanel review` writes it anew."
	}
	switch body := top + s.report; {
	case !s.exists:
		s.comment, err = c.service.addNote(ctx, body)
		s.exists = err == nil
	case strings.TrimSpace(s.body) != strings.TrimSpace(body):
		err, s.body = c.service.edit(ctx, s.comment, body), body
	}
	return err
}

// MarkOutdated says so on a summary that is about another head or target than the request's, until
// Publish replaces it. Call it as a review begins: however that ends, no earlier all-clear then passes for its own.
func (c *Client) MarkOutdated(ctx context.Context, request Request) error {
	s, err := c.summary(ctx)
	if err == nil && s.exists && s.turnTo(request, c.api.Now()) {
		err = c.save(ctx, s)
	}
	if err != nil {
		return fmt.Errorf("cannot mark the summary on %s as out of date: %w", c.ref, readOnly(err))
	}
	return nil
}

// turnTo takes note of the request as it stands, and says whether that is news.
func (s *summary) turnTo(request Request, now time.Time) bool {
	s.marker.Closed = s.marker.Closed || s.marker.Commit != request.Head || s.marker.Target != request.Target
	return s.see(request.Head, request.Target, now)
}

// Recall returns what the request remembers of its reviews and dismissals, for pipeline.Request.Past, or nil.
// With incremental, the review takes over the files whose change is the same, unless the target is another.
func (c *Client) Recall(ctx context.Context, incremental bool) ([]byte, error) {
	s, err := c.summary(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot read the earlier reviews of %s: %w", c.ref, readOnly(err))
	}
	past := s.Past
	if past.Last == nil && len(past.Findings)+len(past.Dismissed) == 0 {
		return nil, nil
	}
	if !incremental || s.marker.Target != c.reviewed.Target {
		past.Last = nil
	}
	return memory.Pack(past), nil
}

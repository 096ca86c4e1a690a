package forge

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/memory"
	run "github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/pipeline/internal/redact"
	"github.com/empanel-dev/empanel/pipeline/internal/twin"
	"github.com/empanel-dev/empanel/sdk"
)

// record is all that is remembered of a request. It is the line after the summary's marker, so it lasts as long as
// the request does, whatever becomes of a worker's disk or a CI cache.
type record struct {
	Past memory.Past `json:"past"`
	// Standing holds the findings of the review that the summary reports, the worst first.
	Standing []standing `json:"standing,omitempty"`
	// FailOn is the severity from which they fail the status, if that is known.
	FailOn sdk.Severity `json:"fail_on,omitempty"`
	// Skipped is what that review's status said of the files that it skipped.
	Skipped string `json:"skipped,omitempty"`
	// Lost counts the open findings for which there was no room.
	Lost int `json:"lost,omitempty"`
	// Head and Target are the request's as a review last found them, which was first at Since.
	Head   string    `json:"head"`
	Target string    `json:"target"`
	Since  time.Time `json:"since"`
	// Notice is Markdown that says why that head has no verdict, and Waiting that it is about to get one.
	Notice    string     `json:"notice,omitempty"`
	Waiting   bool       `json:"waiting,omitempty"`
	Decisions []decision `json:"decisions,omitempty"`
	Accounts  accounts   `json:"accounts"`
}

// standing is a finding that can fail a gate. One with no ID stands for all those past maxStanding.
type standing struct {
	ID       string       `json:"id"`
	Severity sdk.Severity `json:"severity"`
}

// decision is a dismissal, its undoing, or an override.
type decision struct {
	// Comment names the comment that gave it.
	Comment string    `json:"comment"`
	Who     string    `json:"who"`
	Why     string    `json:"why"`
	At      time.Time `json:"at"`
	// Finding is set for a dismissal, and Head and Target for an override.
	Finding string `json:"finding,omitempty"`
	Head    string `json:"head,omitempty"`
	Target  string `json:"target,omitempty"`
	// Restores says that it takes a dismissal back, and Ended that an override no longer holds.
	Restores bool `json:"restores,omitempty"`
	Ended    bool `json:"ended,omitempty"`
}

const (
	recordStart   = "<!-- empanel-record:"
	recordVersion = "1"
	// maxRecord is the bytes of the line. It holds about 40 findings whole, and 100 in short.
	maxRecord    = 30_000
	maxStanding  = 300
	maxDecisions = 50
)

// line gives up what does not fit.
func (r *record) line() string {
	r.Decisions = last(r.Decisions, maxDecisions)
	for {
		packed := base64.StdEncoding.EncodeToString(memory.Pack(r))
		if len(packed) <= maxRecord || !r.Past.Shrink(&r.Lost) {
			return recordStart + recordVersion + " " + packed + markerEnd
		}
	}
}

func last[T any](items []T, n int) []T { return items[max(len(items)-n, 0):] }

// readRecord returns the text that follows the record. A summary of the first release has none.
func readRecord(text string) (r record, rest string, err error) {
	line, ok := strings.CutPrefix(text, recordStart)
	if !ok {
		return r, text, nil
	}
	line, rest, _ = strings.Cut(line, markerEnd)
	version, encoded, _ := strings.Cut(line, " ")
	if version != recordVersion {
		return r, rest, fmt.Errorf("%w: a newer empanel wrote it; upgrade this one", ErrRecord)
	}
	packed, _ := base64.StdEncoding.DecodeString(encoded)
	if err := memory.Unpack(packed, &r); err != nil {
		return record{}, rest, fmt.Errorf("%w; undo the edit to it, or delete the comment to begin anew", ErrRecord)
	}
	return r, rest, nil
}

// see notes the request's head and target, and says whether they are new.
func (r *record) see(head, target string, now time.Time) bool {
	if r.Head == head && r.Target == target {
		return false
	}
	r.Head, r.Target, r.Since, r.Notice = head, target, now, ""
	for i, d := range r.Decisions {
		r.Decisions[i].Ended = d.Ended || d.Finding == "" && (d.Head != head || d.Target != target)
	}
	return true
}

// add takes in a complete review.
func (r *record) add(result *pipeline.Result) {
	r.Past, r.Standing, r.Notice, r.Lost = r.Past.After(twin.Of[*run.Result](result)), nil, "", 0
	for _, f := range result.Findings {
		if !f.Advisory && len(r.Standing) <= maxStanding {
			r.Standing = append(r.Standing, standing{f.ID, f.Severity})
		}
	}
	if len(r.Standing) > maxStanding {
		r.Standing[maxStanding].ID = ""
	}
	r.Skipped = redact.Clip(skipped(result), maxStatus)
	r.Accounts.add(result)
}

// keep takes in only the open findings of a review that has come too late.
func (r *record) keep(result *pipeline.Result) {
	late := twin.Of[*run.Result](result)
	late.Fixed = nil
	r.Past.Findings = r.Past.After(late).Findings
	r.Accounts.add(result)
}

// dismissal returns the one that was given in the request for a finding.
func (r *record) dismissal(f finding.Finding) (finding.Finding, bool) {
	if i := slices.IndexFunc(r.Past.Dismissed, f.Same); i >= 0 {
		return r.Past.Dismissed[i], true
	}
	return finding.Finding{}, false
}

// spare returns the result without what was dismissed while its review ran.
func (r *record) spare(result *pipeline.Result) *pipeline.Result {
	spared := *result
	spared.Findings, spared.Dropped = []pipeline.Finding{}, slices.Clone(result.Dropped)
	for _, f := range result.Findings {
		if d, ok := r.dismissal(twin.Of[finding.Finding](f)); ok {
			f.Dismissed, f.Reason, f.State = true, "dismissed: "+d.Reason, ""
			spared.Dropped = append(spared.Dropped, f)
		} else {
			spared.Findings = append(spared.Findings, f)
		}
	}
	return &spared
}

// failing counts the findings that fail the status.
func (r *record) failing() (n int) {
	for _, f := range r.Standing {
		if r.FailOn != "" && f.Severity.Rank() >= r.FailOn.Rank() {
			n++
		}
	}
	return n
}

func (r *record) override(head, target string) (decision, bool) {
	for _, d := range slices.Backward(r.Decisions) {
		if d.Finding == "" && !d.Ended && d.Head == head && d.Target == target {
			return d, true
		}
	}
	return decision{}, false
}

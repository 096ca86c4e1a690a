package memory

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/empanel-dev/empanel/pipeline/internal/finding"
	"github.com/empanel-dev/empanel/pipeline/internal/record"
	"github.com/empanel-dev/empanel/pipeline/internal/redact"
)

// Past is a memory that travels as a value, for a pull request whose reviews share no disk.
type Past struct {
	Findings []Entry `json:"findings,omitempty"`
	// Dismissed holds what people have dismissed in this request alone.
	Dismissed []finding.Finding `json:"dismissed,omitempty"`
	// Last is what the next review can take over from the last complete one. It has no open finding, so that
	// each of those is rechecked after any push: its fix may lie in another file.
	Last *record.Result `json:"last,omitempty"`
}

// After returns the past with a complete review added. Adding one twice changes nothing.
func (p Past) After(r *record.Result) Past {
	p.Findings = updated(p.Findings, r, func(f finding.Finding) bool {
		return slices.ContainsFunc(r.Fixed, func(fixed finding.Finding) bool {
			return fixed.Holds(f) && !fixed.Anchored
		})
	})
	p.Last = &record.Result{RunID: r.RunID, Status: r.Status, Fingerprint: r.Fingerprint, Summary: r.Summary}
	for _, f := range r.Files {
		if f.State != record.Skipped {
			p.Last.Files = append(p.Last.Files, record.File{Path: f.Path, Fingerprint: f.Fingerprint})
		}
	}
	for _, f := range r.Dropped {
		if f.Dismissed || f.FilteredBy != "" || f.Unconfirmed {
			p.Last.Dropped = append(p.Last.Dropped, f)
		}
	}
	return p
}

// Shrink gives up what is least missed, and returns false once nothing is left. The worst open findings go last,
// and those that go are counted in lost. By then the next review is of the whole change, and can raise them anew.
func (p *Past) Shrink(lost *int) bool {
	p.Findings = slices.Clone(p.Findings)
	slim := func(closed bool) (some bool) {
		for i, e := range p.Findings {
			if e.Closed == closed && !e.slim() {
				p.Findings[i], some = e.slimmed(), true
			}
		}
		return some
	}
	worst := func(e Entry) int {
		if e.Closed {
			return 0
		}
		return e.Severity.Rank()
	}
	switch n := len(p.Findings); {
	case slim(true):
	case p.Last != nil:
		p.Last = nil
	case slim(false):
	case n > 0:
		slices.SortStableFunc(p.Findings, func(a, b Entry) int { return worst(b) - worst(a) })
		for _, e := range p.Findings[n*9/10:] {
			*lost += min(worst(e), 1)
		}
		p.Findings = p.Findings[:n*9/10]
	case len(p.Dismissed) > 0:
		p.Dismissed = p.Dismissed[1:]
	default:
		return false
	}
	return true
}

// The bytes that a slim entry keeps of its body and of its evidence.
const slimBody, slimEvidence = 300, 120

func (e Entry) slim() bool {
	return len(e.Body) <= 2*slimBody && len(e.Evidence) <= 2*slimEvidence && len(e.Held) < 2 &&
		e.Excerpt == nil && e.Suggestion+e.Validation+e.Recheck == "" && (e.Proof == nil || e.Proof.Files == nil)
}

// slimmed keeps enough to know the finding again, and to ask whether it is fixed.
func (e Entry) slimmed() Entry {
	e.Body, e.Evidence = redact.Clip(e.Body, slimBody), redact.Clip(e.Evidence, slimEvidence)
	e.Excerpt, e.Suggestion, e.Validation, e.Recheck, e.Held = nil, "", "", "", e.Held[:min(len(e.Held), 1)]
	if e.Proof != nil && e.Proof.Files != nil {
		e.Proof = nil
	}
	return e
}

// maxUnpacked is far above what fits in a comment once it is packed.
const maxUnpacked = 16 << 20

// Pack returns the value as compressed JSON.
func Pack(value any) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_ = json.NewEncoder(w).Encode(value) // It holds plain data, and a buffer takes all.
	_ = w.Close()
	return packed.Bytes()
}

// Unpack reads what Pack wrote.
func Unpack(packed []byte, into any) error {
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(r, maxUnpacked)).Decode(into)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return nil
}

package answer

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/empanel-dev/empanel/sdk"
)

// Verdict is a judgement of one candidate.
type Verdict struct {
	ID     string `json:"id"`
	Reason string `json:"reason,omitempty"`
	// Fixed is a recheck's answer. The other fields are a validator's.
	Fixed         bool         `json:"fixed,omitempty"`
	Confidence    int          `json:"confidence,omitempty"`
	Severity      sdk.Severity `json:"severity,omitempty"`
	DuplicateOf   string       `json:"duplicate_of,omitempty"`
	DependsOn     []string     `json:"depends_on,omitempty"`
	NeedsDecision string       `json:"needs_decision,omitempty"`
}

type verdict struct {
	ID            scalar   `json:"id"`
	Reason        string   `json:"reason"`
	Fixed         scalar   `json:"fixed"`
	Confidence    scalar   `json:"confidence"`
	Severity      scalar   `json:"severity"`
	DuplicateOf   scalar   `json:"duplicate_of"`
	DependsOn     []string `json:"depends_on"`
	NeedsDecision scalar   `json:"needs_decision"`
}

// Validation reads a validator's answer, which owes one verdict for each id.
func Validation(text string, ids []string) ([]Verdict, error) {
	written, err := verdicts(text, ids)
	if err != nil {
		return nil, err
	}
	fractions := slices.ContainsFunc(written, func(v verdict) bool { return v.Confidence.fraction() })
	var read []Verdict
	for _, w := range written {
		v := Verdict{ID: string(w.ID), Reason: w.Reason, DependsOn: w.DependsOn}
		v.DuplicateOf, v.NeedsDecision = string(w.DuplicateOf), string(w.NeedsDecision)
		if v.Confidence, err = w.Confidence.confidence(fractions); err != nil {
			return nil, fmt.Errorf("verdict on %s: %w", w.ID, err)
		}
		// Models write "none" for what they have disproved.
		if word := sdk.Severity(strings.ToLower(string(w.Severity))); word.Rank() > 0 {
			v.Severity = word
		} else if word != "" && word != "none" {
			return nil, fmt.Errorf("verdict on %s: severity %q is not critical, high, medium or low", w.ID, word)
		}
		switch v.NeedsDecision {
		case "false":
			v.NeedsDecision = ""
		case "true":
			return nil, fmt.Errorf(`verdict on %s: "needs_decision" must be the question itself`, w.ID)
		}
		read = append(read, v)
	}
	return read, nil
}

// Recheck reads the answer to whether earlier findings are fixed, which owes one verdict for each id.
func Recheck(text string, ids []string) ([]Verdict, error) {
	written, err := verdicts(text, ids)
	if err != nil {
		return nil, err
	}
	var read []Verdict
	for _, w := range written {
		fixed, err := strconv.ParseBool(string(w.Fixed))
		if err != nil {
			return nil, fmt.Errorf(`verdict on %s: "fixed" must be true or false`, w.ID)
		}
		read = append(read, Verdict{ID: string(w.ID), Reason: w.Reason, Fixed: fixed})
	}
	return read, nil
}

func verdicts(text string, ids []string) ([]verdict, error) {
	var raw struct {
		Verdicts []verdict `json:"verdicts"`
	}
	if err := extract(text, "verdicts", &raw); err != nil {
		return nil, err
	}
	var got []string
	for _, v := range raw.Verdicts {
		got = append(got, string(v.ID))
	}
	switch missing, unknown := without(ids, got), without(got, ids); {
	case len(missing) > 0:
		return nil, fmt.Errorf("there is no verdict for %q", missing)
	case len(unknown) > 0:
		return nil, fmt.Errorf("there is no candidate %q", unknown)
	case len(got) != len(ids):
		return nil, fmt.Errorf("there are %d verdicts for %d candidates", len(got), len(ids))
	}
	return raw.Verdicts, nil
}

package loop

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// deviation is a line of the deviation journal, in which an implementing agent records where it
// left the plan.
type deviation struct {
	Version    int        `json:"version"`
	JobID      string     `json:"job_id"`
	Phase      string     `json:"phase"`
	WaveID     *int       `json:"wave_id"`
	TaskID     string     `json:"task_id"`
	AgentIndex *int       `json:"agent_index"`
	Category   string     `json:"category"`
	Severity   string     `json:"severity"`
	Claim      string     `json:"claim"`
	Impact     string     `json:"impact"`
	PlanAnchor string     `json:"plan_anchor"`
	Evidence   []evidence `json:"evidence"`
	Followup   string     `json:"recommended_followup"`
	CreatedAt  time.Time  `json:"created_at"`
}

type evidence struct {
	Kind    string `json:"kind"`
	Summary string `json:"summary"`
	Path    string `json:"path"`
	Lines   string `json:"lines"`
	Commit  string `json:"commit"`
	Command string `json:"command"`
}

const (
	maxJournalLine = 16 << 10
	// The digest stops after the entry that reaches either of these.
	digestBytes, digestLines = 32 << 10, 200
)

var (
	gravity  = []string{"critical", "warning", "info"}
	commitID = regexp.MustCompile(`^[0-9a-fA-F]{7,40}$`)
)

// digestJournal renders the journal, gravest first. One that does not exist yet is empty.
func digestJournal(path string) (digest string, skipped []string, err error) {
	text, err := readDocument(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil, nil
	} else if err != nil {
		return "", nil, err
	}
	var entries []deviation
	for i, line := range strings.Split(text, "\n") {
		if strings.TrimSpace(line) == "" {
			continue
		}
		if entry, err := parseDeviation(line); err != nil {
			skipped = append(skipped, fmt.Sprintf("Line %d of the deviation journal was skipped: %v.", i+1, err))
		} else {
			entries = append(entries, entry)
		}
	}
	slices.SortStableFunc(entries, func(a, b deviation) int {
		return slices.Index(gravity, a.Severity) - slices.Index(gravity, b.Severity)
	})
	for _, d := range entries {
		if len(digest) >= digestBytes || strings.Count(digest, "\n") >= digestLines {
			return digest + "[deviation digest truncated]\n", skipped, nil
		}
		task := cmp.Or(d.TaskID, "repo-wide")
		digest += fmt.Sprintf("- %s, %s, %s\n  Claim: %s\n", task, d.Category, d.Severity, d.Claim)
		for _, e := range d.Evidence {
			place := strings.TrimSuffix(cmp.Or(e.Path, e.Commit)+":"+e.Lines, ":")
			digest += fmt.Sprintf("  Evidence: %s %s: %s\n", e.Kind, place, e.Summary)
		}
		digest += "  Impact: " + d.Impact + "\n"
	}
	return digest, skipped, nil
}

func parseDeviation(line string) (d deviation, err error) {
	if len(line) > maxJournalLine {
		return d, errors.New("it is over 16 KiB")
	}
	decoder := json.NewDecoder(strings.NewReader(line))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&d); err != nil {
		return d, err
	}
	within := func(text string, least, most int) bool {
		return utf8.RuneCountInString(text) >= least && utf8.RuneCountInString(text) <= most
	}
	needsEvidence := slices.Contains([]string{"skip", "substitute", "scope_change"}, d.Category)
	for _, rule := range []struct {
		field string
		holds bool
	}{
		{"version", d.Version == 1}, {"job_id", within(d.JobID, 1, 128)}, {"phase", within(d.Phase, 1, 64)},
		{"wave_id", d.WaveID == nil || *d.WaveID >= 1}, {"task_id", within(d.TaskID, 0, 128)},
		{"agent_index", d.AgentIndex == nil || *d.AgentIndex >= 1 && *d.AgentIndex <= 64},
		{"category", needsEvidence || d.Category == "discovery" || d.Category == "blocker"},
		{"severity", slices.Contains(gravity, d.Severity)}, {"claim", within(d.Claim, 1, 2048)},
		{"impact", within(d.Impact, 1, 2048)}, {"plan_anchor", within(d.PlanAnchor, 1, 1024)},
		{"evidence", d.Evidence != nil && len(d.Evidence) <= 8 &&
			(len(d.Evidence) > 0 || !needsEvidence) && !slices.ContainsFunc(d.Evidence, evidence.broken)},
		{"recommended_followup", within(d.Followup, 0, 2048)}, {"created_at", !d.CreatedAt.IsZero()},
		{"the line's end", !decoder.More()},
	} {
		if !rule.holds {
			return d, fmt.Errorf("%s is missing or not valid", rule.field)
		}
	}
	return d, nil
}

func (e evidence) broken() bool {
	return e.Summary == "" || !map[string]bool{
		"file_line": e.Path != "" && e.Lines != "", "command_log": e.Path != "",
		"test_result": e.Path != "", "commit": commitID.MatchString(e.Commit),
	}[e.Kind]
}

package loop

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
)

// objectionLine is the form that the fix prompt asks for, in whatever Markdown a model wraps it.
var objectionLine = regexp.MustCompile("(?im)^[ \t>*`#-]*OBJECTION[ \t*`:]+(?:to )?([0-9a-f]{4,})\\b[ \t*`]*:?(.*)$")

// declined reports whether the fixer ended well and tried no edit.
func (o *outcome) declined() bool { return o.Failure == "" && len(o.Edits)+len(o.Discarded) == 0 }

// objection returns what the group's fixer holds against one of its findings, if anything.
func (r *round) objection(g Group, id string) (words string) {
	for _, o := range r.Outcomes {
		if o.Group != g.ID || o.Failure != "" {
			continue
		}
		// In the second pass, changing nothing only says that the failure lies elsewhere.
		if o.Pass == 1 && o.declined() {
			words = o.Answer
		}
		for _, line := range objectionLine.FindAllStringSubmatch(o.Answer, -1) {
			if !strings.HasPrefix(id, strings.ToLower(line[1])) {
				continue
			}
			if words = strings.Trim(line[2], " \t\r*`"); words == "" {
				words = o.Answer
			}
		}
	}
	return strings.Join(strings.Fields(pipeline.Mask(words)), " ")
}

// hear turns each objection of the round into a question for the user, once.
func (s *State) hear(r *round) (heard bool) {
	if r == nil || r.Attempt != s.CurrentAttempt || r.Tree != s.Tree || r.Phase != kept && r.Phase != takenBack {
		return false
	}
	for _, g := range r.Groups {
		for _, id := range g.FindingIDs {
			f, words := s.find(id), r.objection(g, id)
			if f != nil && words != "" && f.Triage == fixRequired && f.Objected != r.Number {
				f.Triage, f.Objected, heard = deferred, r.Number, true
				f.NeedsDecision = fmt.Sprintf("The fixer left it, and objects: %.1000s", words)
				f.explain("the fixer objects, so it needs the user's decision")
			}
		}
	}
	return heard
}

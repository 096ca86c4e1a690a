package report

import (
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
)

// The wording for findings that did not pass.

const unconfirmedTitle = "Neither confirmed nor disproved"

// setAside parts the dropped findings that may yet be true from the rest.
func setAside(r *pipeline.Result) (unconfirmed, rejected []pipeline.Finding) {
	for _, f := range r.Dropped {
		if f.Unconfirmed {
			unconfirmed = append(unconfirmed, f)
		} else {
			rejected = append(rejected, f)
		}
	}
	return unconfirmed, rejected
}

// fate says what set a finding aside, and the reason that it gave.
type fate struct{ What, Why string }

func fateOf(f pipeline.Finding) fate {
	cause, why, _ := strings.Cut(f.Reason, ": ")
	switch {
	case f.Dismissed:
		return fate{"Dismissed by the team", why}
	case f.FilteredBy != "":
		return fate{"Filtered by " + f.FilteredBy, strings.TrimPrefix(f.Reason, "filtered by "+f.FilteredBy+": ")}
	case !strings.HasPrefix(cause, "confidence "):
		return fate{"Dropped", f.Reason}
	case f.Unconfirmed:
		return fate{unconfirmedTitle + " (" + cause + ")", why}
	case f.Validated:
		return fate{"Checked and rejected (" + cause + ")", why}
	}
	return fate{"Dropped unchecked (its reviewer's " + cause + ")", why}
}

func (f fate) String() string { return strings.TrimSuffix(f.What+": "+f.Why, ": ") }

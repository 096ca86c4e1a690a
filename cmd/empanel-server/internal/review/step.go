package review

import (
	"encoding/json"

	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/settings"
	"github.com/empanel-dev/empanel/pipeline"
)

// step is a review before a stage, or at its end.
type step struct {
	Digest string         `json:"digest"`
	State  pipeline.State `json:"state"`
	Units  units          `json:"units,omitempty"`
	// AtOnce is the most units that may be under way.
	AtOnce int `json:"at_once,omitempty"`
	// Budget is the whole review's. A review that began before there was a pool has none here.
	Budget settings.Cap `json:"budget,omitzero"`
}

// units each hold the text of the context stages, and a payload is too small for a copy in each. So
// in JSON a unit whose context is that of the last one to have any has the word "same" in its place.
type units []pipeline.Unit

const sameContext = `"same"`

func (u units) MarshalJSON() ([]byte, error) {
	var fields []map[string]json.RawMessage
	if err := recode([]pipeline.Unit(u), &fields); err != nil {
		return nil, err
	}
	var last string
	for _, unit := range fields {
		if context := string(unit["context"]); context != "" && context == last {
			unit["context"] = json.RawMessage(sameContext)
		} else if context != "" {
			last = context
		}
	}
	return json.Marshal(fields)
}

func (u *units) UnmarshalJSON(data []byte) error {
	var fields []map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return err
	}
	var last json.RawMessage
	for _, unit := range fields {
		if context := unit["context"]; string(context) == sameContext {
			unit["context"] = last
		} else if context != nil {
			last = context
		}
	}
	return recode(fields, (*[]pipeline.Unit)(u))
}

func recode(from, to any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, to)
}

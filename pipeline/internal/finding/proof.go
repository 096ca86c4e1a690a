package finding

// The states of a [Proof].
const Reproduced, NotReproduced, NotTried = "reproduced", "not_reproduced", "not_tried"

// What the base did with a [Proof] that the head shows.
const BasePasses, BaseCannotRun, BaseShows = "passes", "cannot_run", "shows"

// Proof is a reproduction that a model wrote, and what the host saw when it ran it.
type Proof struct {
	State   string            `json:"state" jsonschema:"reproduced, not_reproduced or not_tried."`
	Reason  string            `json:"reason" jsonschema:"Why it is not reproduced."`
	Files   map[string]string `json:"files" jsonschema:"What was laid over each tree, by path."`
	Command string            `json:"command"`
	Expect  string            `json:"expect" jsonschema:"The text that shows the defect."`
	Output  string            `json:"output" jsonschema:"Of the last run on the head."`

	Base       string `json:"base,omitempty" jsonschema:"passes, cannot_run or shows. Absent unless the head shows it."`
	BaseOutput string `json:"base_output,omitempty"`
	Tries      int    `json:"tries"`
}

// Reproduced reports whether the host has seen the defect on the head, and not on the base.
func (f Finding) Reproduced() bool { return f.Proof != nil && f.Proof.State == Reproduced }

package agent

import (
	"cmp"
	"fmt"

	"github.com/empanel-dev/empanel/sdk"
)

// Transcript is what every executor keeps of a call while it runs.
type Transcript struct {
	sdk.Diagnostics
	// MayCompact is set for a fixer, whose work is judged by its edits.
	MayCompact          bool
	FirstText, LastText string
	// Failure, once set, ends the call whatever comes after it.
	Failure *sdk.Failure
}

// Fail ends the call, unless it has failed already.
func (t *Transcript) Fail(f sdk.Failure) { t.Failure = cmp.Or(t.Failure, &f) }

// Wrote notes the text of a message.
func (t *Transcript) Wrote(text string) {
	t.FirstText, t.LastText = cmp.Or(t.FirstText, text), cmp.Or(text, t.LastText)
}

// Retry counts a retry of the agent's, and returns the action to show for it.
func (t *Transcript) Retry() string {
	t.Retries++
	return fmt.Sprintf("retry %d", t.Retries)
}

// AfterLimit follows a retry's action when the provider's rate limit is its cause.
const AfterLimit = " after a rate limit"

// Diagnose adds what is known of the call to its failure.
func (t *Transcript) Diagnose(f sdk.Failure) sdk.Failure {
	f.Diagnostics, f.PartialText, f.LastText = t.Diagnostics, t.FirstText, t.LastText
	return f
}

// Follow gives add each of the agent's events until add says that it was the last, the call fails or
// the output ends. It returns the error of the agent's exit.
func Follow[Event any](p *Process, t *Transcript, add func(Event) (last bool)) error {
	for t.Failure == nil {
		var e Event
		ok, err := p.Next(&e)
		if err != nil {
			t.Fail(Failed("%v", err))
		}
		if !ok || add(e) {
			break
		}
	}
	if t.Failure != nil {
		p.Kill()
	}
	return p.Finish(Linger)
}

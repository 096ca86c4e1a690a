package pi

import (
	"context"
	_ "embed"
	"fmt"
	"strconv"
	"time"

	"github.com/empanel-dev/empanel/sdk"
)

//go:embed resume.js
var resumeExtension string

const (
	// resumeTitle is the title of resume.js's dialog.
	resumeTitle = "empanel: resume"
	// maxResumes is how often one turn is taken up again after an outage.
	maxResumes   = 3
	longestPause = 2 * time.Minute
)

// shortestPause is the least wait in an outage. Tests shorten it.
var shortestPause = time.Second

// resumes decides whether Pi is to send again the request that it has given up on, and waits until it is
// time. asked is the wait in the response's headers.
func (r *run) resumes(ctx context.Context, prompt sdk.Prompt, asked time.Duration) bool {
	if r.last == nil || r.last.StopReason != "error" || r.last.failure().Permanent {
		return false
	}
	if wait, limited := sdk.IsLimited(r.last.ErrorMessage); limited {
		prompt.Report(sdk.Progress{Action: "waiting for the provider's rate limit"})
		if err := prompt.Limited(ctx, max(wait, asked)); err != nil {
			r.last.ErrorMessage += "; " + err.Error()
			return false
		}
		return true
	}
	// An outage is what Pi itself has retried. Before a turn is paid for, the host's recovery loses nothing.
	if r.turn.backoff == nil || r.turns == 0 || r.turn.resumes == maxResumes {
		return false
	}
	// The waits go on from Pi's own, so they follow the user's settings.
	wait := max(2**r.turn.backoff, shortestPause) << r.turn.resumes
	wait = min(max(wait, asked), longestPause)
	r.turn.resumes++
	prompt.Report(sdk.Progress{
		Action: fmt.Sprintf("waiting %s to repeat turn %d, as the provider failed", wait.Round(time.Second), r.turns+1),
	})
	select {
	case <-time.After(wait):
		return true
	case <-ctx.Done():
		return false
	}
}

// answerResume answers the dialog of resume.js.
func (r *run) answerResume(ctx context.Context, prompt sdk.Prompt, e event) {
	asked, _ := time.ParseDuration(e.Placeholder)
	again := r.resumes(ctx, prompt, asked)
	if again {
		r.ended, r.turn.backoff = false, nil
		prompt.Report(sdk.Progress{Action: r.retried()})
	}
	r.Tell(map[string]any{"type": "extension_ui_response", "id": e.ID, "value": strconv.FormatBool(again)})
}

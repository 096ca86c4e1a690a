package codex

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
)

// event is a line of Codex's output.
type event struct {
	Type, Message string
	Item          item
	Error         struct{ Message string }
	Usage         struct {
		Input      int `json:"input_tokens"`
		Output     int `json:"output_tokens"`
		CacheRead  int `json:"cached_input_tokens"`
		CacheWrite int `json:"cache_write_input_tokens"`
	}
}

type item struct {
	Type, Text, Message, Command, Status string
	Output                               string `json:"aggregated_output"`
}

// run is one Codex process, and what it has said.
type run struct {
	*agent.Process
	agent.Transcript
	// log is whole once Codex has exited.
	log log

	// answer is the last message, unless a tool or a retry came after it.
	answer    string
	completed bool
	// begun says that the answer to the present request has been reported as begun.
	begun bool
}

var (
	rerouted   = regexp.MustCompile(`^model rerouted: (\S+) -> (\S+)`)
	shell      = regexp.MustCompile(`^\S+ -l?c `)
	noSandbox  = regexp.MustCompile(`^(bwrap|sandbox-exec): .*`)
	badRequest = regexp.MustCompile(`invalid_request_error|usage limit|^Quota exceeded\. Check your plan`)
	tooOld     = regexp.MustCompile(`unexpected argument|unknown configuration field`)
	badStartup = regexp.MustCompile(`(?i)error loading config|error parsing -c|exceeds the maximum length`)
)

func (r *run) prompt(ctx context.Context, prompt sdk.Prompt) sdk.Outcome {
	defer context.AfterFunc(ctx, r.Kill)()
	r.Send(prompt.Text)
	return r.outcome(ctx, agent.Follow(r.Process, &r.Transcript, func(e event) bool {
		if progress := (sdk.Progress{Action: r.add(e), Begun: r.begins(e)}); progress != (sdk.Progress{}) {
			prompt.Report(progress)
		}
		return r.completed
	}))
}

// begins reports whether the event is the first sign of an answer. Codex shows only whole items, and counts
// tokens only for the whole call, so no request's input is known.
func (r *run) begins(e event) bool {
	was := r.begun
	switch tool := e.Item.Type == "command_execution" || e.Item.Type == "file_change"; {
	case e.Type == "error", e.Type == "item.completed" && tool:
		r.begun = false
	case tool, e.Item.Type == "agent_message", e.Item.Type == "reasoning":
		r.begun = true
	}
	return r.begun && !was
}

// add takes in an event, and returns the action that it shows, if any. Errors also occur in good
// runs; only turn.failed is a failure.
func (r *run) add(e event) string {
	switch e.Type {
	case "error":
		if strings.HasPrefix(e.Message, "Reconnecting...") {
			r.answer = ""
			return r.Retry()
		}
	case "item.started":
		if e.Item.Type == "file_change" {
			return "edit"
		}
		return strings.Trim(shell.ReplaceAllString(e.Item.Command, ""), `'"`)
	case "item.completed":
		r.addItem(e.Item)
	case "turn.completed":
		u := e.Usage // Its input includes the cache.
		r.completed, r.Usage = true, sdk.Usage{Input: max(0, u.Input-u.CacheRead-u.CacheWrite), Output: u.Output,
			CacheRead: u.CacheRead, CacheWrite: u.CacheWrite}
	case "turn.failed":
		r.Fail(explain(cmp.Or(e.Error.Message, title+" failed and gave no reason")))
	}
	return ""
}

func (r *run) addItem(i item) {
	switch i.Type {
	case "agent_message":
		r.answer = i.Text
		r.Wrote(i.Text)
	case "command_execution", "file_change":
		r.answer = ""
		// The model would go on, and answer without having read a file.
		if refusal := noSandbox.FindString(i.Output); refusal != "" && i.Status == "failed" {
			r.Fail(agent.Permanentf("Codex's sandbox cannot start here (%s); "+
				"allow user namespaces, or choose another executor", refusal))
		}
	case "error":
		if names := rerouted.FindStringSubmatch(i.Message); names != nil {
			r.Model = cmp.Or(r.Model, &sdk.Model{ID: names[1]})
			r.Model.Served = append(r.Model.Served, names[2])
		}
	}
}

func explain(message string) sdk.Failure {
	switch {
	case strings.Contains(message, "reason: max_output_tokens"):
		return agent.TooLong
	case strings.Contains(message, "status 401"):
		return agent.Permanent(message + "; " + login)
	case strings.Contains(message, "Missing environment variable"):
		return agent.Permanent(message)
	}
	return agent.Refused(message, badRequest.MatchString(message))
}

func (r *run) outcome(ctx context.Context, exit error) sdk.Outcome {
	var f sdk.Failure
	switch {
	case ctx.Err() != nil:
		f = agent.Stopped(ctx)
	case r.Failure != nil:
		f = *r.Failure
	case r.log.compacted && !r.MayCompact:
		f = agent.Compacted(title)
	case !r.completed && tooOld.MatchString(r.Said()):
		f = agent.Permanentf("Codex refused its command line; check options.config, or upgrade with `%s`. It said: %s",
			install, r.Said())
	case !r.completed || exit != nil && !errors.Is(exit, agent.ErrLingered):
		f = r.Unfinished(exit)
		f.Permanent = f.Permanent || badStartup.MatchString(r.Said())
	case strings.TrimSpace(r.answer) == "":
		f = agent.NoText
	default:
		return sdk.Success{Diagnostics: r.Diagnostics, Text: r.answer}
	}
	return r.Diagnose(f)
}

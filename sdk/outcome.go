package sdk

import (
	"regexp"
	"strings"
	"time"
)

// Outcome is how a call ended: a [Success] or a [Failure], and nothing else.
type Outcome interface {
	outcome() Diagnostics
}

// Diagnostics is what is known of a call, however it ended.
type Diagnostics struct {
	// Model is the model that answered. Leave it nil if the agent cannot tell, or if
	// [Session.Model] still holds.
	Model *Model
	// Retries counts those made by the executor or its agent within this call.
	Retries int
	Usage   Usage
}

func (s Success) outcome() Diagnostics { return s.Diagnostics }
func (f Failure) outcome() Diagnostics { return f.Diagnostics }

// Success is a call whose model finished its answer.
type Success struct {
	Diagnostics
	Text string
}

// Failure is any other call. It has no answer: its text is shown to people and never parsed.
type Failure struct {
	Diagnostics
	// Reason defaults to [StopError].
	Reason  StopReason
	Message string
	// Permanent says that the same call would fail again, so the host does not repeat it.
	Permanent bool
	// PartialText and LastText are the first and the last text that the agent wrote.
	PartialText, LastText string
}

// Error returns the message, so that [Executor.Open] can return a Failure.
func (f Failure) Error() string { return f.Message }

// StopReason says why a call failed.
type StopReason string

// The reasons that an executor can give. The host recovers once from the first two.
const (
	// StopError is a failure of the provider or the agent.
	StopError StopReason = "error"
	// StopTerminated is the death of the agent's or the plugin's process.
	StopTerminated StopReason = "terminated"
	// StopAborted is a cancelled call.
	StopAborted StopReason = "aborted"
	// StopTimeout is a call that passed its deadline.
	StopTimeout StopReason = "timeout"
	// StopLength is an answer cut by the token limit, or written after the context was compacted.
	StopLength StopReason = "length"
)

var permanent = regexp.MustCompile(`(?i)^\W*40[1-4]\b|(status|error|code|http)\W{1,3}(code\W{1,3})?40[1-4]\b` +
	`|(invalid|incorrect|missing|no)[ _-](x-)?api[ _-]?key|api key not valid` +
	`|unauthori[sz]ed|authentication[ _](failed|error|required)` +
	`|model[ _]not[ _]found|unknown (model|provider)|model .{0,80}does not exist|insufficient[ _](quota|balance)` +
	`|credit[ _]balance[ _](is too low|exhausted)|spend_limit_(reached|exceeded)|organization_usage_limit_exceeded` +
	`|quotaId\W+\w*PerDay|\blimit: 0\b|exceed(s|ed)?_context_size` +
	`|context[ _](length|window|size)|prompt is too long|exceeds the maximum number of tokens`)

// IsPermanent reports whether a provider's error message tells of a bad key, an unknown model, an
// empty account or a prompt that does not fit. It serves agents that give only text.
func IsPermanent(message string) bool { return permanent.MatchString(message) }

var (
	limited = regexp.MustCompile(`(?i)^\W*429\b|(status|error|code|http)\W{1,3}(code\W{1,3})?429\b` +
		`|rate[ _-]?limit|too many (requests|tokens)|resource[ _]exhausted`)
	statedWait = regexp.MustCompile(`(?i)(?:(?:retry|try again) (?:in|after)|retryDelay\W*)\s*` +
		`((?:[\d.]+\s*(?:milliseconds?|ms|seconds?|secs?|s|minutes?|mins?|m|hours?|h)\s*)+)`)
	waitUnits = strings.NewReplacer("milliseconds", "ms", "millisecond", "ms", "seconds", "s", "second", "s",
		"secs", "s", "sec", "s", "minutes", "m", "minute", "m", "mins", "m", "min", "m", "hours", "h", "hour", "h")
)

// IsLimited reports whether a provider's error message tells of a limit on its rate that waiting cures.
// The wait is the one that the message states, as in "Please retry in 24.5s", or 0.
func IsLimited(message string) (wait time.Duration, ok bool) {
	if stated := statedWait.FindStringSubmatch(message); stated != nil {
		wait, _ = time.ParseDuration(waitUnits.Replace(strings.Join(strings.Fields(strings.ToLower(stated[1])), "")))
	}
	return wait, limited.MatchString(message) && !IsPermanent(message)
}

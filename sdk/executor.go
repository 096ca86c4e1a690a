package sdk

import (
	"cmp"
	"context"
	"strings"
	"time"
)

// Executor makes agent calls. The host starts a new process for every attempt.
//
// Set Prompt for an agent that has nothing to prepare, or Open for one that can start, and name
// its model, before it is given a prompt.
type Executor struct {
	Name string
	// Title is the name shown in reports. The default is Name.
	Title   string
	Version string
	Doc     string
	// Options is the JSON Schema of the options; see [Schema]. Empty means none.
	Options string

	// Tools says that the agent can read the files under [Setup.Root].
	Tools bool
	// Writes says that it can edit them when [Setup.Write] is set.
	Writes bool
	// ReportsModel says that it learns which model answered.
	ReportsModel bool
	// Scripted says that the answers come from no model.
	Scripted bool
	// Aliases maps a short model name to a glob of the ids that it stands for, such as
	// "sonnet" to "claude-sonnet-*".
	Aliases map[string]string

	// Check, if set, runs before any call. It is quick and spends no tokens. Its error names what is
	// missing and how to get it. The setup holds only Model, Thinking and Options.
	Check func(ctx context.Context, setup Setup) (Ready, error)
	// Open starts the agent and spends no tokens. The context lasts until the call is over, and
	// no prompt may ever come. An error that is a [Failure] is reported as it is.
	Open func(ctx context.Context, setup Setup) (Session, error)
	// Prompt makes the whole call. It is used when Open is nil.
	Prompt func(ctx context.Context, setup Setup, prompt Prompt) Outcome
}

// Setup is all that is known of a call before its prompt.
type Setup struct {
	// Model is "provider/id" or "id". Empty means the agent's default.
	Model string
	// Thinking is off, minimal, low, medium, high, xhigh or max. Empty means the agent's default.
	Thinking string
	// Write allows edits under Root. Without it the agent may only read.
	Write  bool
	System string
	// Root holds the files under review. It is named "repo" and is alone in its parent folder, so
	// an agent that loads config from its working directory can be started in the parent.
	// Unless Write is set, its folder .empanel-base holds the changed files as they were, by their old paths.
	Root string
	// Scratch is a private folder for the executor's own files. The host removes it.
	Scratch string
	Options Options
	// ContextWindow is the model's context in tokens, as config or [Ready] gave it, or 0.
	ContextWindow int
}

// SplitModel splits "provider/id" at its first slash. A name without one has no provider.
func SplitModel(model string) (provider, id string) {
	if provider, id, ok := strings.Cut(model, "/"); ok {
		return provider, id
	}
	return "", model
}

// Session is an agent that waits for its prompt.
type Session struct {
	// Model is what the agent resolved, or nil if it cannot tell yet.
	Model        *Model
	AgentVersion string
	// Prompt is called at most once. It must return soon after the context ends.
	Prompt func(ctx context.Context, prompt Prompt) Outcome
	// Close, if set, is called last, whether or not a prompt came.
	Close func()
	// MarksCache says that the executor marks [Prompt.Shared] for a provider that caches only what is
	// marked, and reports [Progress.Begun]. The host then lets one call begin before those that share its start.
	MarksCache bool
}

// Prompt is the text for the model, and a way to say how the call is going.
type Prompt struct {
	Text string
	// Attempt is 1 at first, and one more for each recovery. It is not for the model.
	Attempt int
	// Report is never nil in an executor, and may be called from any goroutine.
	Report func(Progress)
	// Text[:Shared] is the same in the prompts of other calls, so a provider's cache should hold it.
	// It ends at a line's end, and is 0 if nothing is shared.
	Shared int
	// Limited tells the host that the provider refused a request for its rate, and the wait that it
	// asked for, or 0. It returns when it is this call's turn to send the request again, or with an error
	// that says why to give up. It is never nil in an executor. Call it from one goroutine at a time.
	Limited func(ctx context.Context, wait time.Duration) error
}

// Progress is shown to the user, and lets the host stop a call that runs past the budget.
type Progress struct {
	// Action is a few words, such as "read pay.py". Empty means unchanged.
	Action string
	// Usage is the call's total so far. Zero means unchanged.
	Usage Usage
	// Begun says that the provider has taken a request and begun to answer. Report it for each request.
	Begun bool
	// Input is all the input tokens that the provider counted for the request just answered, cached
	// ones included. From it the host tells whether a server cut the prompt. Zero means unknown.
	Input int
	// ToolWords comes with Input. It counts the words, as parted by white space, of all the tool results
	// that the request held, and lets the host see a cut in a later turn.
	ToolWords int
}

// Model is a model as an agent or a server named it. It is never an echo of the request.
type Model struct {
	Provider      string `json:"provider"`
	ID            string `json:"id"`
	ContextWindow int    `json:"context_window"`
	MaxTokens     int    `json:"max_tokens"`
	// Thinking is the level in effect, or empty when unknown.
	Thinking string `json:"thinking,omitempty"`
	Price    Price  `json:"price,omitzero"`
	// Unlisted says that the agent does not know ID, and would send it as typed.
	Unlisted bool `json:"unlisted,omitempty"`
	// Served holds the names that the server gave in its responses, where they differ from ID.
	Served []string `json:"served,omitempty"`
	// Deployment says that the model was asked for by a name that its owner chose, as on Azure.
	Deployment bool `json:"deployment,omitempty"`
}

// String returns "provider/id", or the id alone when there is no provider.
func (m Model) String() string {
	return strings.TrimPrefix(m.Provider+"/"+m.ID, "/")
}

// Price is in US dollars for a million tokens. The zero value means unknown.
type Price struct {
	Input      float64 `json:"input"`
	Output     float64 `json:"output"`
	CacheRead  float64 `json:"cache_read,omitempty"`
	CacheWrite float64 `json:"cache_write,omitempty"`
}

// Usage counts tokens. Input leaves out those read from or written to a prompt cache.
type Usage struct {
	Input      int     `json:"input"`
	Output     int     `json:"output"`
	CacheRead  int     `json:"cache_read"`
	CacheWrite int     `json:"cache_write"`
	CostUSD    float64 `json:"cost_usd"`
}

// Add returns the sum of both.
func (u Usage) Add(v Usage) Usage {
	return Usage{u.Input + v.Input, u.Output + v.Output, u.CacheRead + v.CacheRead, u.CacheWrite + v.CacheWrite,
		u.CostUSD + v.CostUSD}
}

// Tokens returns the count of all kinds of token.
func (u Usage) Tokens() int { return u.Input + u.Output + u.CacheRead + u.CacheWrite }

func (e *Executor) describe() Description {
	return Description{
		Name: e.Name, Title: cmp.Or(e.Title, e.Name), Version: e.Version, Doc: e.Doc, Kind: KindExecutor,
		Options: e.Options, Aliases: e.Aliases,
		Capabilities: Capabilities{Tools: e.Tools, Writes: e.Writes, ReportsModel: e.ReportsModel,
			Scripted: e.Scripted},
	}
}

func (e *Executor) check(ctx context.Context, setup Setup) (Ready, error) {
	if e.Check == nil {
		return Ready{}, nil
	}
	return e.Check(ctx, setup)
}

func (e *Executor) open(ctx context.Context, setup Setup) (Session, error) {
	if e.Open != nil {
		return e.Open(ctx, setup)
	}
	return Session{Prompt: func(ctx context.Context, p Prompt) Outcome { return e.Prompt(ctx, setup, p) }}, nil
}

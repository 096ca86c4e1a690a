// Package config loads a pipeline's settings from presets, files, the environment and flags, and
// checks them whole.
package config

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// Config is the merged settings. The json tags are the keys of a config file, and the jsonschema
// tags their descriptions.
type Config struct {
	Version int    `json:"version,omitempty" jsonschema:"The version of this file's format: 1."`
	Extends string `json:"extends,omitempty" jsonschema:"The preset or file that this one builds on, or none."`
	Agent
	Detect               []string `json:"detect,omitempty" jsonschema:"The executors to try, in order, when none is set."`
	RequireVerifiedModel bool     `json:"require_verified_model,omitempty" jsonschema:"Fail a call whose executor cannot tell which model answered."`

	Executors map[string]Executor `json:"executors,omitempty" jsonschema:"Executors by name. One that is not listed is the plugin of that name with no options."`
	Plugins   map[string]Plugin   `json:"plugins,omitempty" jsonschema:"Plugin programs by name."`
	Reviewers map[string]Reviewer `json:"reviewers,omitempty" jsonschema:"Reviewers by name."`
	Stages    []Stage             `json:"stages,omitempty" jsonschema:"The stages, in order."`

	Guidelines   []string      `json:"guidelines,omitempty" jsonschema:"Names of guideline files, looked for in every folder above a changed file."`
	Instructions []Instruction `json:"instructions,omitempty" jsonschema:"Instructions for all reviewers of some paths."`
	Exclude      []string      `json:"exclude,omitempty" jsonschema:"Globs of files to skip."`
	Include      []string      `json:"include,omitempty" jsonschema:"Globs of generated, vendored or lock files to review after all."`

	Retry          Retry  `json:"retry,omitzero" jsonschema:"Recovery from a retryable failure."`
	Budget         Budget `json:"budget,omitzero" jsonschema:"The most that one run may spend."`
	MaxConcurrent  int    `json:"max_concurrent,omitempty" jsonschema:"The most units that run at once."`
	MaxShardTokens int    `json:"max_shard_tokens,omitempty" jsonschema:"The most diff that one call gets, however large the model's context."`
	State          State  `json:"state,omitzero" jsonschema:"How much the state folder keeps."`
	Loop           Loop   `json:"loop,omitzero" jsonschema:"The review loop."`

	// Pipeline is the name of the preset or named pipeline that the settings build on.
	Pipeline string `json:"-"`
	// Files lists the config files that were read, presets apart.
	Files []string `json:"-"`
	// RepoFiles lists what was read or looked for in the repository, prompts and programs too,
	// relative to its root.
	RepoFiles []string `json:"-"`
	// Notes are for the report, such as an override that was ignored.
	Notes []string `json:"-"`

	layers []*layer
	// stageAt gives each stage's place in its file, from which stages may have been dropped.
	stageAt []int
}

// Agent says who answers a call. It can be set for the run, a stage or a reviewer.
type Agent struct {
	Executor      string   `json:"executor,omitempty" jsonschema:"The executor that makes the calls."`
	Model         string   `json:"model,omitempty" jsonschema:"PROVIDER/ID. The id is all that follows the first slash."`
	Thinking      string   `json:"thinking,omitempty" jsonschema:"The thinking level."`
	ModelAliases  []string `json:"model_aliases,omitempty" jsonschema:"Other ids that count as this model."`
	ContextWindow int      `json:"context_window,omitempty" jsonschema:"The model's context in tokens, where the executor does not know it."`
	Price         Price    `json:"price,omitzero" jsonschema:"US dollars for a million tokens, where the executor does not know it."`
	Timeout       Duration `json:"timeout,omitempty" jsonschema:"The deadline of one attempt, such as 20m."`
}

// Over returns a, with outer's value for each field that a does not set. What describes outer's
// model (aliases, context window, price) does not pass to another model.
func (a Agent) Over(outer Agent) Agent {
	if a.Model == "" || a.Model == outer.Model {
		if a.ModelAliases == nil {
			a.ModelAliases = outer.ModelAliases
		}
		a.ContextWindow = cmp.Or(a.ContextWindow, outer.ContextWindow)
		a.Price = cmp.Or(a.Price, outer.Price)
	}
	a.Executor = cmp.Or(a.Executor, outer.Executor)
	a.Model = cmp.Or(a.Model, outer.Model)
	a.Thinking = cmp.Or(a.Thinking, outer.Thinking)
	a.Timeout = cmp.Or(a.Timeout, outer.Timeout)
	return a
}

// Duration is a time.Duration that files write as text, such as "20m".
type Duration time.Duration

// String leaves out the zero units at the end: "20m", not "20m0s".
func (d Duration) String() string {
	text := time.Duration(d).String()
	for _, zero := range []string{"m0s", "h0m"} {
		if strings.HasSuffix(text, zero) {
			text = text[:len(text)-2]
		}
	}
	return text
}

// MarshalText writes the form that String gives.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads what time.ParseDuration does.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil {
		return fmt.Errorf("%q is not a duration such as 90s, 20m or 720h", text)
	}
	*d = Duration(parsed)
	return nil
}

// Price is in US dollars for a million tokens.
type Price struct {
	Input      float64 `json:"input,omitempty" jsonschema:"Input tokens."`
	Output     float64 `json:"output,omitempty" jsonschema:"Output tokens."`
	CacheRead  float64 `json:"cache_read,omitempty" jsonschema:"Tokens read from the prompt cache. The default is the input price."`
	CacheWrite float64 `json:"cache_write,omitempty" jsonschema:"Tokens written to the prompt cache. The default is the input price."`
}

// Executor is an executor plugin with its options.
type Executor struct {
	Plugin        string         `json:"plugin,omitempty" jsonschema:"The plugin. The default is the executor's own name."`
	Options       map[string]any `json:"options,omitempty" jsonschema:"The plugin's options."`
	Env           []string       `json:"env,omitempty" jsonschema:"Settings added to its environment, each NAME=value."`
	MaxConcurrent int            `json:"max_concurrent,omitempty" jsonschema:"The most calls that it makes at once."`
	// Dir is the folder of the file that set Options.
	Dir string `json:"-"`
}

// Plugin is a program that serves the plugin protocol.
type Plugin struct {
	Command []string `json:"command,omitempty" jsonschema:"The program and its arguments. It starts in this file's folder."`
	SHA256  string   `json:"sha256,omitempty" jsonschema:"The digest that the program must have."`
	Env     []string `json:"env,omitempty" jsonschema:"Variables that it gets: NAME passes one on, NAME=value sets one."`
	// Dir is the folder of the file that set Command.
	Dir string `json:"-"`
}

// Reviewer is a member of the panel.
type Reviewer struct {
	Agent
	Plugin     string         `json:"plugin,omitempty" jsonschema:"The reviewer plugin. The default is prompt."`
	Prompt     string         `json:"prompt,omitempty" jsonschema:"What this reviewer looks for."`
	PromptFile string         `json:"prompt_file,omitempty" jsonschema:"A file that holds the prompt."`
	Paths      []string       `json:"paths,omitempty" jsonschema:"Globs of the files that it reviews. The default is all."`
	Count      int            `json:"count,omitempty" jsonschema:"How many independent instances run."`
	Enabled    *bool          `json:"enabled,omitempty" jsonschema:"False takes it off the panel."`
	Validate   *bool          `json:"validate,omitempty" jsonschema:"False lets its findings skip validation."`
	Options    map[string]any `json:"options,omitempty" jsonschema:"The plugin's options."`
	Env        []string       `json:"env,omitempty" jsonschema:"Variables that it gets: NAME passes one on, NAME=value sets one."`
	// Dir is the folder of the file that set Options.
	Dir string `json:"-"`
}

// The kinds of stage.
const (
	Summary   = "summary"
	Review    = "review"
	Validate  = "validate"
	Aggregate = "aggregate"
)

// Stage is one step of the pipeline.
type Stage struct {
	Name string `json:"name,omitempty" jsonschema:"The name shown in reports. The default is the kind."`
	Kind string `json:"kind,omitempty" jsonschema:"What the stage does."`
	Agent
	Reviewers   []string `json:"reviewers,omitempty" jsonschema:"Review: who runs. Validate: whose findings are checked. The default is all."`
	Prompt      string   `json:"prompt,omitempty" jsonschema:"Summary and validate: replaces the built-in brief. Review: is added to each reviewer's."`
	PromptFile  string   `json:"prompt_file,omitempty" jsonschema:"A file that holds the prompt."`
	SeeFindings bool     `json:"see_findings,omitempty" jsonschema:"Review: show the reviewers what earlier stages found."`
	Threshold   *int     `json:"threshold,omitempty" jsonschema:"Validate and aggregate: the lowest confidence that passes."`
}

// Instruction is text for all reviewers of some paths.
type Instruction struct {
	Paths []string `json:"paths,omitempty" jsonschema:"Globs of the files that it applies to. The default is all."`
	Text  string   `json:"text,omitempty" jsonschema:"The instruction."`
}

// Retry bounds recovery.
type Retry struct {
	MaxAttempts int `json:"max_attempts,omitempty" jsonschema:"Attempts for a call, the first included."`
}

// Budget bounds a run's spending. Zero means no limit.
type Budget struct {
	MaxTokens int     `json:"max_tokens,omitempty" jsonschema:"Tokens of all kinds."`
	MaxUSD    float64 `json:"max_usd,omitempty" jsonschema:"US dollars, for the models whose price is known."`
}

// State bounds the state folder.
type State struct {
	MaxAge Duration `json:"max_age,omitempty" jsonschema:"Remove what has not been used for this long, such as 720h."`
	MaxMB  int      `json:"max_mb,omitempty" jsonschema:"Remove the least recently used past this size."`
}

// Loop sets up the review loop.
type Loop struct {
	Pipeline    string            `json:"pipeline,omitempty" jsonschema:"The pipeline that the loop runs."`
	MaxAttempts int               `json:"max_attempts,omitempty" jsonschema:"Reviews before the user is asked."`
	MaxFixers   int               `json:"max_fixers,omitempty" jsonschema:"The most fixers that run at once."`
	MinSeverity string            `json:"min_severity,omitempty" jsonschema:"The lowest severity that must be fixed."`
	Verify      []string          `json:"verify,omitempty" jsonschema:"Shell commands that must pass after a fix."`
	Recipes     map[string]string `json:"recipes,omitempty" jsonschema:"Guidance files by recipe name, in lower case."`
	Fixer       Agent             `json:"fixer,omitzero" jsonschema:"Who makes the fixes, if not the run's executor and model."`
}

// Labels returns the label of each instance of the reviewer: its name, numbered if there are several.
func (c *Config) Labels(reviewer string) (labels []string) {
	count := c.Reviewers[reviewer].Count
	if count == 1 {
		return []string{reviewer}
	}
	for n := range count {
		labels = append(labels, fmt.Sprintf("%s #%d", reviewer, n+1))
	}
	return labels
}

// Package config loads a pipeline's settings from presets, files, the environment and flags, and
// checks them whole.
package config

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// Config is the merged settings. The json tags are the keys of a config file, which descriptions.go describes.
type Config struct {
	Version int    `json:"version,omitempty"`
	Extends string `json:"extends,omitempty"`
	Agent
	Detect               []string `json:"detect,omitempty"`
	RequireVerifiedModel bool     `json:"require_verified_model,omitempty"`

	Executors map[string]Executor `json:"executors,omitempty"`
	Plugins   map[string]Plugin   `json:"plugins,omitempty"`
	Reviewers map[string]Reviewer `json:"reviewers,omitempty"`
	Stages    []Stage             `json:"stages,omitempty"`

	Guidelines   []string      `json:"guidelines,omitempty"`
	Instructions []Instruction `json:"instructions,omitempty"`
	Exclude      []string      `json:"exclude,omitempty"`
	Include      []string      `json:"include,omitempty"`

	Retry          Retry  `json:"retry,omitzero"`
	Budget         Budget `json:"budget,omitzero"`
	MaxConcurrent  int    `json:"max_concurrent,omitempty"`
	MaxShardTokens int    `json:"max_shard_tokens,omitempty"`
	RelatedCode    *int   `json:"related_code,omitempty"`
	State          State  `json:"state,omitzero"`
	Loop           Loop   `json:"loop,omitzero"`

	// Packs lists the git repositories that the settings extend, and in a gate the submodules. It is no key of a file.
	Packs []Pack `json:"packs,omitempty"`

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
	Executor      string   `json:"executor,omitempty"`
	Model         string   `json:"model,omitempty"`
	Thinking      string   `json:"thinking,omitempty"`
	ModelAliases  []string `json:"model_aliases,omitempty"`
	ContextWindow int      `json:"context_window,omitempty"`
	Price         Price    `json:"price,omitzero"`
	Timeout       Duration `json:"timeout,omitempty"`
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
	Input      float64 `json:"input,omitempty"`
	Output     float64 `json:"output,omitempty"`
	CacheRead  float64 `json:"cache_read,omitempty"`
	CacheWrite float64 `json:"cache_write,omitempty"`
}

// Executor is an executor plugin with its options.
type Executor struct {
	Plugin        string         `json:"plugin,omitempty"`
	Options       map[string]any `json:"options,omitempty"`
	Env           []string       `json:"env,omitempty"`
	MaxConcurrent int            `json:"max_concurrent,omitempty"`

	IgnoreTokenCounts bool `json:"ignore_token_counts,omitempty"`
	// Dir is the folder of the file that set Options.
	Dir string `json:"-"`
}

// Plugin is a program that serves the plugin protocol.
type Plugin struct {
	Command []string `json:"command,omitempty"`
	SHA256  string   `json:"sha256,omitempty"`
	Env     []string `json:"env,omitempty"`
	// Dir is the folder of the file that set Command.
	Dir string `json:"-"`
}

// Reviewer is a member of the panel.
type Reviewer struct {
	Agent
	Plugin     string         `json:"plugin,omitempty"`
	Prompt     string         `json:"prompt,omitempty"`
	PromptFile string         `json:"prompt_file,omitempty"`
	Paths      []string       `json:"paths,omitempty"`
	Count      int            `json:"count,omitempty"`
	Enabled    *bool          `json:"enabled,omitempty"`
	Validate   *bool          `json:"validate,omitempty"`
	Options    map[string]any `json:"options,omitempty"`
	Env        []string       `json:"env,omitempty"`
	When       *When          `json:"when,omitempty"`
	// Dir is the folder of the file that set Options.
	Dir string `json:"-"`
}

// The kinds of stage.
const (
	Context   = "context"
	Summary   = "summary"
	Review    = "review"
	Validate  = "validate"
	Filter    = "filter"
	Aggregate = "aggregate"
)

// Stage is one step of the pipeline.
type Stage struct {
	Name string `json:"name,omitempty"`
	Kind string `json:"kind,omitempty"`
	Agent
	Reviewers    []string `json:"reviewers,omitempty"`
	Prompt       string   `json:"prompt,omitempty"`
	PromptFile   string   `json:"prompt_file,omitempty"`
	SeeFindings  bool     `json:"see_findings,omitempty"`
	Threshold    *int     `json:"threshold,omitempty"`
	KeepSeverity bool     `json:"keep_severity,omitempty"`
	When         *When    `json:"when,omitempty"`

	Plugin  string         `json:"plugin,omitempty"`
	Options map[string]any `json:"options,omitempty"`
	Env     []string       `json:"env,omitempty"`
	// Dir is the folder of the file that lists the stage, if it has a Plugin.
	Dir string `json:"-"`
}

// When says on which changes a stage or a reviewer runs. All that is set must hold.
type When struct {
	Paths    []string `json:"paths,omitempty"`
	MinLines int      `json:"min_lines,omitempty"`
	MaxLines *int     `json:"max_lines,omitempty"`
}

// Instruction is text for all reviewers of some paths.
type Instruction struct {
	Paths []string `json:"paths,omitempty"`
	Text  string   `json:"text,omitempty"`
}

// Retry bounds recovery.
type Retry struct {
	MaxAttempts int `json:"max_attempts,omitempty"`
}

// Budget bounds a run's spending. Zero means no limit.
type Budget struct {
	MaxTokens int     `json:"max_tokens,omitempty"`
	MaxUSD    float64 `json:"max_usd,omitempty"`
}

// State bounds the state folder.
type State struct {
	MaxAge Duration `json:"max_age,omitempty"`
	MaxMB  int      `json:"max_mb,omitempty"`
}

// Loop sets up the review loop.
type Loop struct {
	Pipeline    string            `json:"pipeline,omitempty"`
	MaxAttempts int               `json:"max_attempts,omitempty"`
	MaxFixers   int               `json:"max_fixers,omitempty"`
	MinSeverity string            `json:"min_severity,omitempty"`
	Verify      []string          `json:"verify,omitempty"`
	Recipes     map[string]string `json:"recipes,omitempty"`
	Fixer       Agent             `json:"fixer,omitzero"`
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

// Package sdk is what the author of an empanel plugin imports.
//
// A plugin is a program whose main function passes a [Reviewer], an [Executor] or a [Stage] to [Serve].
// A reviewer finds defects in a change. An executor makes one call to an agent or a model.
// A stage brings in context for the reviewers, or filters their findings.
// Retries, model checks, answer parsing and saved calls are the host's work, not a plugin's.
//
// Every context that the SDK passes in holds a logger: call hclog.FromContext.
package sdk

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/google/jsonschema-go/jsonschema"
)

// Plugin is a [*Reviewer], an [*Executor] or a [*Stage].
type Plugin interface {
	describe() Description
	check(ctx context.Context, setup Setup) (Ready, error)
}

// Kind says what a plugin is for.
type Kind string

// The kinds of plugin.
const (
	KindExecutor Kind = "executor"
	KindReviewer Kind = "reviewer"
	KindContext  Kind = "context"
	KindFilter   Kind = "filter"
)

// Description is what a plugin says of itself.
type Description struct {
	Name    string `json:"name"`
	Title   string `json:"title"`
	Version string `json:"version"`
	Doc     string `json:"doc"`
	Kind    Kind   `json:"kind"`
	// Options is a JSON Schema, or empty for a plugin that takes no options.
	Options      string            `json:"options_schema"`
	Capabilities Capabilities      `json:"capabilities"`
	Aliases      map[string]string `json:"aliases,omitempty"`
}

// Capabilities are the fields of [Executor], [Reviewer] and [Stage] that tell the host what a plugin does.
type Capabilities struct {
	Tools        bool `json:"tools"`
	Writes       bool `json:"writes"`
	ReportsModel bool `json:"reports_model"`
	Scripted     bool `json:"scripted"`
	Calls        bool `json:"calls"`
	Checkout     bool `json:"checkout"`
}

// Ready is the answer of a plugin that can work.
type Ready struct {
	// Found tells the user what the plugin will use, such as "pi is on PATH".
	Found string
	// Fingerprint is a digest of anything beyond the options that decides an executor's answers.
	// Saved calls are served only while it stays the same. It must hold no absolute path.
	Fingerprint string
	// Warning is what the user should know all the same, such as that a key overrides a subscription.
	Warning string
	// ContextWindow and Price are what an executor knows of the model before any call. Config and
	// [Session.Model] go before them.
	ContextWindow int
	Price         Price
}

// Options holds a plugin's `options` from config. The host has checked them against its schema.
type Options struct {
	JSON []byte
	// Dir is the folder of the config file. Resolve relative paths against it.
	Dir string
}

// Decode fills the struct that v points to. Fields that config does not set keep their values.
func (o Options) Decode(v any) error {
	if len(o.JSON) == 0 {
		return nil
	}
	if err := json.Unmarshal(o.JSON, v); err != nil {
		return fmt.Errorf("read options: %w", err)
	}
	return nil
}

// Schema returns the JSON Schema of the options struct T. A field is required unless its json tag
// has omitempty, and its jsonschema tag is its description. It panics if T has no JSON form.
func Schema[T any]() string {
	schema, err := jsonschema.For[T](nil)
	if err != nil {
		panic(err)
	}
	text, err := json.Marshal(schema)
	if err != nil {
		panic(err)
	}
	return string(text)
}

package stage

import (
	"context"
	"fmt"
	"slices"

	"github.com/empanel-dev/empanel/pipeline/internal/prompt"
	"github.com/empanel-dev/empanel/sdk"
)

// contextKind brings in what the diff lacks. Its text joins the start of every later prompt, and so
// the key of every later call.
var contextKind = &Kind{
	Name: string(sdk.KindContext), Staff: OnePlugin, Gives: Context,
	Plan: func(*Stage, *Member, State) []Unit { return []Unit{{}} },
	Run: func(ctx context.Context, w *Work) Output {
		return Output{Context: w.Pipeline.Change.Secrets.Mask(askPlugin(ctx, w, (*sdk.Client).Context))}
	},
	Merge: func(s *Stage, state *State, _ []Unit, outputs []Output) error {
		text := outputs[0].Context
		if text == "" {
			return nil
		}
		total := len(text)
		for _, earlier := range state.Context {
			total += len(earlier.Text)
		}
		if total > sdk.MaxContext {
			const tooMuch = "the context stages gave %d bytes in all, and the limit is %d; have them give less"
			return fmt.Errorf(tooMuch, total, sdk.MaxContext)
		}
		state.Context = append(slices.Clip(state.Context), prompt.Block{Title: "Background: " + s.Name, Text: text})
		if err := s.Pipeline.Size(state); err != nil {
			return fmt.Errorf("with the %d bytes that the context stages gave, %w, or have them give less", total, err)
		}
		return nil
	},
}

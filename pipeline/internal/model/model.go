// Package model decides whether the model that answered is the one that was asked for.
package model

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/sdk"
)

// Request is what was asked for.
type Request struct {
	// Model is empty when the agent's default will do.
	Model, Thinking string
	// Aliases are the executor's short names, each with a glob of ids.
	Aliases map[string]string
	// Same lists ids that config declares to be this model.
	Same []string
}

var (
	levels = []string{"off", "minimal", "low", "medium", "high", "xhigh", "max"}
	// A date is -2026-01-31, -20260131, @20260131, -01-31, -0131 (month and day) or -2601 (year and month).
	dated = regexp.MustCompile(`[-@](20\d\d-?[01]\d-?[0-3]\d|[01]\d-?[0-3]\d|[23]\d[01]\d|latest)$|:latest$`)
)

// Check returns an error that starts with "model mismatch" unless got is what was asked for.
func Check(want Request, got sdk.Model) error {
	provider, id := sdk.SplitModel(want.Model)
	switch {
	case got.Unlisted:
		return fmt.Errorf("model mismatch: the agent does not know %s", got)
	case id != "" && (!want.accepts(id, got.ID) ||
		provider != "" && got.Provider != "" && !strings.EqualFold(provider, got.Provider)):
		return fmt.Errorf("model mismatch: asked for %s, got %s (context window %d, max tokens %d)",
			want.Model, got, got.ContextWindow, got.MaxTokens)
	}
	for _, served := range got.Served {
		if !want.accepts(got.ID, served) && !want.accepts(got.String(), served) && !want.accepts(id, served) {
			return fmt.Errorf("model mismatch: asked for %s, and the server answered as %s", got, served)
		}
	}
	if level := slices.Index(levels, got.Thinking); level >= 0 && level < slices.Index(levels, want.Thinking) {
		return fmt.Errorf("model mismatch: asked for thinking %s, and %s runs at %s", want.Thinking, got, got.Thinking)
	}
	return nil
}

func (r Request) accepts(asked, got string) bool {
	asked, got = strings.ToLower(asked), strings.ToLower(got)
	if matched, _ := path.Match(r.Aliases[asked], got); matched && got != "" {
		return true
	}
	return same(asked, got) || slices.ContainsFunc(r.Same, func(name string) bool {
		name = strings.ToLower(name)
		_, id := sdk.SplitModel(name)
		return same(name, got) || same(id, got)
	})
}

// same allows a date on one side. Two different dates are two models.
func same(a, b string) bool {
	if strings.HasSuffix(a, "-latest") && dated.MatchString(b) {
		a = dated.ReplaceAllString(a, "")
	}
	return a != "" && (a == b || a == dated.ReplaceAllString(b, "") || b == dated.ReplaceAllString(a, ""))
}

// Package model decides whether the model that answered is the one that was asked for.
package model

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/internal/lazy"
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
	dated = lazy.Regexp(`[-@](20\d\d-?[01]\d-?[0-3]\d|[01]\d-?[0-3]\d|[23]\d[01]\d|latest)$|:latest$`)
)

// Check returns an error that starts with "model mismatch" unless got is what was asked for.
func Check(want Request, got sdk.Model) error {
	provider, id := sdk.SplitModel(want.Model)
	if isDeployment(provider, got) {
		want.Same = want.deployed(id, got)
	}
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

func isDeployment(provider string, got sdk.Model) bool {
	return got.Deployment || strings.HasPrefix(strings.ToLower(provider), "azure")
}

// Deployed returns the model, without its date, that answered for a deployment. It is "" if that is
// not known, or if no deployment was asked for.
func Deployed(asked string, got sdk.Model) string {
	provider, name := sdk.SplitModel(asked)
	for _, served := range append([]string{got.ID}, got.Served...) {
		if isDeployment(provider, got) && !strings.EqualFold(served, name) {
			return dated().ReplaceAllString(strings.ToLower(served), "")
		}
	}
	return ""
}

// modelName finds the model that a deployment is named after, as in prod-gpt-5-4-mini-eu.
var modelName = lazy.Regexp(`(?:^|[^a-z])(gpt[-_]?\d+(?:[._-]\d\b|o)?|o\d)` +
	`((?:[-_]?(?:mini|nano|pro|codex|chat|turbo|max)\b)*)`)

// otherMaker finds a family of models that is not OpenAI's, and whether a version follows.
var otherMaker = lazy.Regexp(`(claude|deepseek|grok|llama|mistral|kimi)(.*\d)?`)

// deployed returns the ids that count as a deployment. Its owner chose its name, so unless config says
// what it runs, or the name itself does, that is the first model to answer for it.
func (r Request) deployed(name string, got sdk.Model) []string {
	name = strings.ReplaceAll(strings.ToLower(name), "_", "-")
	named, family := modelName().FindStringSubmatch(name), otherMaker().FindStringSubmatch(name)
	for _, served := range append([]string{got.ID}, got.Served...) {
		id := squash(dated().ReplaceAllString(strings.ToLower(served), ""))
		switch {
		case len(r.Same) > 0 || id == squash(name) && len(got.Served) > 0:
		case named != nil && id != squash(named[1]+named[2]):
		case family != nil && !strings.Contains(id, family[1]):
		case family != nil && family[2] != "" && !strings.Contains(squash(name), id):
		default:
			return []string{served}
		}
	}
	return r.Same
}

var squash = strings.NewReplacer(".", "", "-", "", "_", "").Replace

func (r Request) accepts(asked, got string) bool {
	asked, got = strings.ToLower(asked), strings.ToLower(got)
	if matched, _ := path.Match(r.Aliases[asked], got); matched && got != "" {
		return true
	}
	if strings.Contains(asked, "/") && !sizes().MatchString(asked) {
		got = sizes().ReplaceAllString(got, "")
	}
	if same(asked, got) || same(canonical(asked), canonical(got)) {
		return true
	}
	return slices.ContainsFunc(r.Same, func(name string) bool {
		name = strings.ToLower(name)
		_, id := sdk.SplitModel(name)
		return same(name, got) || same(id, got)
	})
}

// same allows a date on one side. Two different dates are two models.
func same(a, b string) bool {
	if strings.HasSuffix(a, "-latest") && dated().MatchString(b) {
		a = dated().ReplaceAllString(a, "")
	}
	return a != "" && (a == b || a == dated().ReplaceAllString(b, "") || b == dated().ReplaceAllString(a, ""))
}

// sizes matches the counts of parameters that a router adds to a name, as in qwen3-coder-480b-a35b.
var sizes = lazy.Regexp(`-a?[\d.]+b\b`)

// routing matches the endings with which OpenRouter is told how to reach a model, and not which.
var routing = lazy.Regexp(`:(free|nitro|floor|online|exacto)$`)

// canonical gives one spelling for the two orders that a router has for a name: both
// anthropic/claude-sonnet-4.5 and anthropic/claude-4.5-sonnet-20250929 get their words first.
func canonical(id string) string {
	if !strings.Contains(id, "/") {
		return id
	}
	id = routing().ReplaceAllString(id, "")
	name, date := dated().ReplaceAllString(id, ""), dated().FindString(id)
	var words, numbers []string
	for part := range strings.SplitSeq(name, "-") {
		if strings.Trim(part, "0123456789.") == "" {
			numbers = append(numbers, part)
		} else {
			words = append(words, part)
		}
	}
	return strings.Join(words, "-") + " " + strings.Join(numbers, ".") + date
}

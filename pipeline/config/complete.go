package config

import (
	"cmp"
	"maps"
	"slices"
	"sync"
)

var defaults = sync.OnceValue(func() (c Config) {
	must(0, recode((&loader{config: &Config{}}).preset("base").data, &c))
	return c
})

// Complete returns a copy that can run, for a config that was built or changed by hand: limits that
// are zero get their defaults, and stages and reviewers are filled in as [Load] does. It reads no
// file, so prompts must be given as text. For a config from Load, the copy is the same.
func (c *Config) Complete() (*Config, error) {
	done := *c
	done.layers, done.stageAt, done.Stages, done.Notes = nil, nil, slices.Clone(c.Stages), slices.Clone(c.Notes)
	done.Executors, done.Plugins = maps.Clone(c.Executors), maps.Clone(c.Plugins)
	done.Reviewers = maps.Clone(c.Reviewers)
	fill(&done.Timeout, defaults().Timeout)
	fill(&done.Retry, defaults().Retry)
	fill(&done.MaxConcurrent, defaults().MaxConcurrent)
	fill(&done.MaxShardTokens, defaults().MaxShardTokens)
	fill(&done.RelatedCode, new(*defaults().RelatedCode))
	fill(&done.State.MaxAge, defaults().State.MaxAge)
	fill(&done.State.MaxMB, defaults().State.MaxMB)
	l := &loader{config: &done, absent: map[string]bool{}}
	for i, s := range done.Stages {
		if s.kind().Name == "" {
			l.refuse(stageKey(i, "kind"), "there is no kind %q%s", s.Kind, choices(s.Kind, words(kindNames())))
		}
	}
	if len(done.Stages)+len(done.Reviewers) > 0 {
		l.resolve()
	}
	done.layers, done.stageAt = c.layers, c.stageAt
	return &done, l.problems.err()
}

func fill[T comparable](field *T, value T) { *field = cmp.Or(*field, value) }

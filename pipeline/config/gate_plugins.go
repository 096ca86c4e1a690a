package config

import (
	"cmp"
	"maps"
	"slices"

	"github.com/empanel-dev/empanel/pipeline/internal/launch"
	"github.com/empanel-dev/empanel/pipeline/internal/stage"
)

// checkPlugins refuses the names that no plugin has. It starts none. A name that is already unknown before the change
// is not the change's fault, and the review itself reports it.
func (l *loader) checkPlugins(before *Config) {
	known := slices.AppendSeq(slices.Collect(maps.Keys(l.Builtins)), maps.Keys(launch.OnPath()))
	already, unknown := before.unknownPlugins(known), l.config.unknownPlugins(known)
	known = slices.AppendSeq(slices.AppendSeq(known, maps.Keys(l.config.Plugins)), maps.Keys(l.config.Executors))
	for name, key := range unknown {
		if already[name] == nil {
			near := Suggest(name, slices.DeleteFunc(slices.Clone(known), func(k string) bool { return k == name }))
			l.refuse(key, "there is no plugin %q%s; declare it under plugins, or first put empanel-plugin-%[1]s "+
				"on the PATH of the machine that runs this review", name, near)
		}
	}
}

// unknownPlugins maps each plugin that a review is sure to start, and is neither declared nor known, to a key that
// names it. Only a third-party reviewer itself can say whether it needs an executor, so that one is left out.
func (c *Config) unknownPlugins(known []string) map[string][]string {
	unknown := map[string][]string{}
	need := func(name string, key ...string) {
		if _, declared := c.Plugins[name]; name != "" && !declared && !slices.Contains(known, name) {
			unknown[name] = key
		}
	}
	executor := func(s Stage, reviewer string) {
		own, key := c.Reviewers[reviewer].Executor, []string{"executor"}
		if own != "" {
			key = []string{"reviewers", reviewer, "executor"}
		} else if s.Executor != "" {
			key = []string{"stages", s.Name, "executor"}
		}
		if name := cmp.Or(own, s.Executor, c.Executor); c.Executors[name].Plugin == "" {
			need(name, key...)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Executors)) {
		need(c.Executors[name].Plugin, "executors", name)
	}
	for _, s := range c.Stages {
		if need(s.Plugin, "stages", s.Name, "plugin"); s.kind().Staff == stage.OneAgent {
			executor(s, "")
		}
		for _, name := range s.Reviewers {
			if need(c.Reviewers[name].Plugin, "reviewers", name, "plugin"); c.Reviewers[name].Plugin == promptPlugin {
				executor(s, name)
			}
		}
	}
	return unknown
}

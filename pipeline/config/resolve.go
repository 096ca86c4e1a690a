package config

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

const promptPlugin = "prompt"

// refuse reports a problem of the merged settings, unless it may follow from a value that was rejected.
func (l *loader) refuse(key []string, format string, args ...any) {
	if !l.rejected[dotted(key[:min(len(key), 2)])] {
		l.problems.add(l.config.Where(key...), format, args...)
	}
}

// resolve fills in the defaults and checks what no single layer can show.
func (l *loader) resolve() {
	c := l.config
	c.Extends = ""
	for name, executor := range c.Executors {
		executor.Plugin = cmp.Or(executor.Plugin, name)
		c.Executors[name] = executor
	}
	for name, plugin := range c.Plugins {
		if len(plugin.Command) == 0 || plugin.Command[0] == "" {
			l.refuse([]string{"plugins", name, "command"},
				"is missing: give the program and its arguments, as in [./bin/%s]", name)
		}
		plugin.SHA256 = strings.ToLower(plugin.SHA256)
		c.Plugins[name] = plugin
	}
	names := slices.Sorted(maps.Keys(c.Reviewers))
	for _, name := range names {
		r := c.Reviewers[name]
		r.Plugin, r.Count, r.PromptFile = cmp.Or(r.Plugin, promptPlugin), max(r.Count, 1), ""
		c.Reviewers[name] = r
		disabled := r.Enabled != nil && !*r.Enabled
		if r.Plugin == promptPlugin && strings.TrimSpace(r.Prompt) == "" {
			// Even when disabled: a misspelt name would leave the real reviewer running.
			l.refuse([]string{"reviewers", name}, "is not a built-in reviewer%s, "+
				"so it needs a prompt, a prompt_file or a plugin", Suggest(name, l.otherReviewers(name)))
		}
		l.checkWhen(r.When, []string{"reviewers", name})
		if disabled {
			l.absent[name] = true
			delete(c.Reviewers, name)
		}
	}
	l.resolveStages(names)
}

// otherReviewers lists the built-in and configured names, but for one.
func (l *loader) otherReviewers(name string) []string {
	var names []string
	for _, y := range slices.Concat(l.presets, l.config.layers) {
		names = slices.AppendSeq(names, maps.Keys(mapAt(y.data, "reviewers")))
	}
	return slices.DeleteFunc(names, func(other string) bool { return other == name })
}

// locate makes paths absolute. The programs of a base commit need its files on disk.
func (l *loader) locate(ctx context.Context, programs bool) error {
	c := l.config
	root := l.Root
	recipes := slices.ContainsFunc(c.layers, func(y *layer) bool {
		return y.file.origin == repository && len(mapAt(y.data, "loop", "recipes")) > 0
	})
	if l.Base != nil && (programs || recipes) {
		var err error
		if root, err = export(ctx, l.Base, l.StateDir); err != nil {
			return fmt.Errorf("copy the base commit, whose config names programs or files: %w", err)
		}
	}
	// folder returns that of the file that set the first of the fields that any file set.
	folder := func(key []string, fields ...string) string {
		for _, field := range fields {
			switch y, whole := c.setter(sub(key, field)); {
			case whole && y.file.origin == disk:
				return filepath.Dir(y.file.path)
			case whole && y.file.origin == repository:
				l.notePrograms(y, key)
				return filepath.Join(cmp.Or(root, l.Dir), filepath.Dir(y.file.path))
			}
		}
		return l.Dir
	}
	for name, executor := range c.Executors {
		executor.Dir = folder([]string{"executors", name}, "options", "plugin")
		c.Executors[name] = executor
	}
	for name, reviewer := range c.Reviewers {
		reviewer.Dir = folder([]string{"reviewers", name}, "options", "plugin")
		c.Reviewers[name] = reviewer
	}
	for i, s := range c.Stages {
		if s.Plugin != "" {
			c.Stages[i].Dir = folder(stageKey(c.stageAt[i]), "plugin")
		}
	}
	for name, plugin := range c.Plugins {
		plugin.Dir = folder([]string{"plugins", name}, "command")
		if strings.Contains(filepath.ToSlash(plugin.Command[0]), "/") {
			plugin.Command[0] = absolute(plugin.Dir, plugin.Command[0])
		}
		c.Plugins[name] = plugin
	}
	for name, recipe := range c.Loop.Recipes {
		c.Loop.Recipes[name] = absolute(folder([]string{"loop", "recipes"}, name), recipe)
	}
	return nil
}

// notePrograms adds to RepoFiles each word of a command that may name a file, such as a script.
func (l *loader) notePrograms(y *layer, key []string) {
	for _, field := range [][]string{{"command"}, {"options", "command"}} {
		command, _ := at(y.data, sub(key, field...)...).([]any)
		for _, word := range words(command) {
			f, err := y.file.beside(word)
			if err == nil && strings.ContainsAny(word, "./") && !strings.HasPrefix(word, "-") {
				l.config.RepoFiles = append(l.config.RepoFiles, f.path)
			}
		}
	}
}

func absolute(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(dir, name)
}

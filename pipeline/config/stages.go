package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/empanel-dev/empanel/pipeline/internal/stage"
)

func kindNames() (names []any) {
	for _, kind := range stage.Kinds {
		names = append(names, kind.Name)
	}
	return names
}

func (s Stage) kind() *stage.Kind { return stage.Named(s.Kind) }

func (s Stage) reviews() bool { return s.kind().Staff == stage.Reviewers }

var agentKeys = []string{"executor", "model", "thinking", "model_aliases", "context_window", "price", "timeout", "when"}

// staffKeys are those that a stage takes for its members. One with none always runs.
var staffKeys = map[stage.Staff][]string{
	stage.OneAgent: agentKeys, stage.Reviewers: agentKeys,
	stage.OnePlugin: {"plugin", "options", "env", "timeout", "when"},
}

// takes reports whether the key has a meaning on a stage of this kind.
func (s Stage) takes(key string) bool {
	return slices.Contains(slices.Concat([]string{"name", "kind"}, s.kind().Keys, staffKeys[s.kind().Staff]), key)
}

func stageKey(i int, more ...string) []string {
	return sub([]string{"stages", strconv.Itoa(i)}, more...)
}

// resolveStages takes the names of all reviewers, disabled ones too.
func (l *loader) resolveStages(known []string) {
	c := l.config
	if len(c.Stages) == 0 {
		l.refuse([]string{"stages"}, "the pipeline has no stage: extend a preset, or list at least {kind: review}")
		return
	}
	if c.Stages[len(c.Stages)-1].kind().Gives != stage.Final {
		c.Stages = append(c.Stages, Stage{Kind: Aggregate})
	}
	// A config that was built by hand has no layers, and is refused only where it could not run.
	if c.layers != nil {
		// With a stage unread, all that follows would be guesswork.
		if l.checkStages(known); l.rejected["stages"] {
			return
		}
		l.checkOrder()
	}
	l.nameStages()
	threshold := cmp.Or(c.Stages[len(c.Stages)-1].Threshold, new(stage.DefaultThreshold))
	for i := range c.Stages {
		s := &c.Stages[i]
		if s.PromptFile = ""; s.Threshold == nil && s.takes("threshold") {
			s.Threshold = new(*threshold)
		}
		if s.Plugin == "" && s.takes("plugin") {
			l.refuse(stageKey(i, "plugin"), "is missing: name a plugin, or run any program with "+
				"`plugin: command, options: {command: [./PROGRAM]}`")
		}
		l.checkWhen(s.When, stageKey(i))
	}
	l.staffStages()
}

func (l *loader) checkStages(known []string) {
	y, _ := l.config.setter([]string{"stages"})
	for i, s := range l.config.Stages {
		for key := range mapAt(y.data, stageKey(i)...) {
			fromFile := key == "prompt" && s.PromptFile != ""
			if s.kind().Name != "" && !s.takes(key) && !fromFile {
				l.refuse(stageKey(i, key), "has no meaning on a stage of kind %s: remove it", s.Kind)
			}
		}
		for _, name := range s.Reviewers {
			if !slices.Contains(known, name) && !l.absent[name] && !l.rejected[dotted([]string{"reviewers", name})] {
				l.refuse(stageKey(i, "reviewers"), "there is no reviewer %q%s", name, choices(name, known))
			}
		}
	}
}

func (l *loader) checkWhen(when *When, key []string) {
	if when != nil && when.MaxLines != nil && when.MinLines > *when.MaxLines {
		l.refuse(sub(key, "when"), "can never hold, as min_lines is above max_lines")
	}
}

// checkOrder goes by what each kind needs and gives.
func (l *loader) checkOrder() {
	stages := l.config.Stages
	first := slices.IndexFunc(stages, Stage.reviews)
	if first < 0 {
		l.refuse([]string{"stages"}, "none has the kind review, so nothing would be reviewed")
		return
	}
	for i, s := range stages {
		switch kind := s.kind(); {
		case kind.Gives == stage.Final && i < len(stages)-1:
			l.refuse(stageKey(i), "%s gives the final result, so it must come last, and once", s.Kind)
		case kind.Needs == stage.Findings && i < first:
			l.refuse(stageKey(i), "%s comes before any review, so it has no findings to check: move it down", s.Kind)
		case (kind.Gives == stage.Context || kind.Gives == stage.Summary) &&
			!slices.ContainsFunc(stages[i:], Stage.reviews):
			l.refuse(stageKey(i), "%s comes after the last review, so no reviewer would read it: move it up", s.Kind)
		case kind.Gives == stage.Summary && stages[i+1].kind().Gives == stage.Summary && stages[i+1].When == nil:
			l.refuse(stageKey(i), "the next summary replaces this one before any reviewer reads it: remove one")
		case s.SeeFindings && i == first:
			l.refuse(stageKey(i, "see_findings"), "this is the first review, so there are no findings to see")
		}
	}
}

// nameStages numbers the unnamed stages of a kind: review, review 2.
func (l *loader) nameStages() {
	stages := l.config.Stages
	taken := map[string]bool{}
	for i, s := range stages {
		if s.Name != "" && taken[s.Name] {
			l.refuse(stageKey(i, "name"), "an earlier stage is named %q too: rename one", s.Name)
		}
		taken[s.Name] = true
	}
	for i, s := range stages {
		if s.Name != "" {
			continue
		}
		name := s.Kind
		for n := 2; taken[name]; n++ {
			name = fmt.Sprintf("%s %d", s.Kind, n)
		}
		stages[i].Name, taken[name] = name, true
	}
}

// staffStages settles who runs where, and drops the stages and reviewers that are left with no work.
func (l *loader) staffStages() {
	c := l.config
	rest := slices.DeleteFunc(slices.Sorted(maps.Keys(c.Reviewers)), func(name string) bool {
		lists := func(s Stage) bool { return s.reviews() && slices.Contains(s.Reviewers, name) }
		return slices.ContainsFunc(c.Stages, lists)
	})
	var kept []Stage
	var places []int
	ran := map[string]bool{}
	for i, s := range c.Stages {
		listed, judges := s.Reviewers != nil, s.kind().Needs == stage.Findings
		s.Reviewers = slices.DeleteFunc(slices.Clone(s.Reviewers), func(name string) bool {
			_, enabled := c.Reviewers[name]
			return !enabled
		})
		if s.reviews() && !listed {
			s.Reviewers = slices.Clone(rest)
		}
		// To a stage that judges findings, an empty list would mean all reviewers.
		if len(s.Reviewers) == 0 && (listed || s.reviews()) || judges && len(ran) == 0 {
			l.note(c.Where(stageKey(i)...), "%q is left out, as none of its reviewers runs", s.Name)
			continue
		}
		for _, name := range s.Reviewers {
			if s.reviews() {
				ran[name] = true
			} else if judges && !ran[name] {
				const early = "%s does not run before this stage, so it has no findings to check"
				l.refuse(stageKey(i, "reviewers"), early, name)
			}
		}
		kept, places = append(kept, s), append(places, i)
	}
	if len(ran) == 0 && len(l.problems) == 0 {
		l.refuse([]string{"reviewers"}, "no reviewer would run: add or enable one")
	}
	for _, name := range rest {
		if !ran[name] {
			l.note(c.Where("reviewers", name), "does not run, as no review stage lists it")
			delete(c.Reviewers, name)
		}
	}
	c.Stages, c.stageAt = kept, places
}

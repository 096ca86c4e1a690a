package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

const defaultThreshold = 80

// stageKeys gives, for each kind of stage, the keys that have no meaning on it.
var stageKeys = map[string][]string{
	Summary:  {"reviewers", "see_findings", "threshold"},
	Review:   {"threshold"},
	Validate: {"see_findings"},
	Aggregate: {
		"reviewers", "see_findings", "prompt", "prompt_file",
		"executor", "model", "thinking", "model_aliases", "context_window", "price", "timeout",
	},
}

func stageKey(i int, more ...string) []string {
	return sub([]string{"stages", strconv.Itoa(i)}, more...)
}

// resolveStages takes the names of all reviewers, disabled ones too.
func (l *loader) resolveStages(known []string) {
	c := l.config
	if len(c.Stages) == 0 {
		l.refuse([]string{"stages"}, "there is none: extend a preset, or list at least {kind: review}")
		return
	}
	if c.Stages[len(c.Stages)-1].Kind != Aggregate {
		c.Stages = append(c.Stages, Stage{Kind: Aggregate})
	}
	l.checkStages(known)
	// With a stage unread, all that follows would be guesswork.
	if l.rejected["stages"] {
		return
	}
	l.checkOrder()
	l.nameStages()
	threshold := cmp.Or(c.Stages[len(c.Stages)-1].Threshold, new(defaultThreshold))
	for i := range c.Stages {
		stage := &c.Stages[i]
		stage.PromptFile = ""
		if stage.Threshold == nil && (stage.Kind == Validate || stage.Kind == Aggregate) {
			stage.Threshold = new(*threshold)
		}
	}
	l.staffStages()
}

func (l *loader) checkStages(known []string) {
	y, _ := l.config.setter([]string{"stages"})
	for i, stage := range l.config.Stages {
		for _, key := range stageKeys[stage.Kind] {
			fromFile := key == "prompt" && stage.PromptFile != ""
			if at(y.data, stageKey(i, key)...) != nil && !fromFile {
				l.refuse(stageKey(i, key), "has no meaning on a stage of kind %s: remove it", stage.Kind)
			}
		}
		for _, name := range stage.Reviewers {
			if !slices.Contains(known, name) && !l.absent[name] && !l.rejected[dotted([]string{"reviewers", name})] {
				l.refuse(stageKey(i, "reviewers"), "there is no reviewer %q%s", name, choices(name, known))
			}
		}
	}
}

func (l *loader) checkOrder() {
	stages := l.config.Stages
	isReview := func(s Stage) bool { return s.Kind == Review }
	first := slices.IndexFunc(stages, isReview)
	if first < 0 {
		l.refuse([]string{"stages"}, "none has the kind review, so nothing would be reviewed")
		return
	}
	for i, stage := range stages {
		switch {
		case stage.Kind == Aggregate && i < len(stages)-1:
			l.refuse(stageKey(i), "aggregate gives the final result, so it must come last, and once")
		case stage.Kind == Validate && i < first:
			l.refuse(stageKey(i), "validate comes before any review, so it has no findings to check: move it down")
		case stage.Kind == Summary && !slices.ContainsFunc(stages[i:], isReview):
			l.refuse(stageKey(i), "summary comes after the last review, so no reviewer would read it: move it up")
		case stage.Kind == Summary && stages[i+1].Kind == Summary:
			l.refuse(stageKey(i), "the next summary replaces this one before any reviewer reads it: remove one")
		case stage.SeeFindings && i == first:
			l.refuse(stageKey(i, "see_findings"), "this is the first review, so there are no findings to see")
		}
	}
}

// nameStages numbers the unnamed stages of a kind: review, review 2.
func (l *loader) nameStages() {
	stages := l.config.Stages
	taken := map[string]bool{}
	for i, stage := range stages {
		if stage.Name != "" && taken[stage.Name] {
			l.refuse(stageKey(i, "name"), "an earlier stage is named %q too: rename one", stage.Name)
		}
		taken[stage.Name] = true
	}
	for i, stage := range stages {
		if stage.Name != "" {
			continue
		}
		name := stage.Kind
		for n := 2; taken[name]; n++ {
			name = fmt.Sprintf("%s %d", stage.Kind, n)
		}
		stages[i].Name, taken[name] = name, true
	}
}

// staffStages settles who runs where, and drops the stages and reviewers that are left with no work.
func (l *loader) staffStages() {
	c := l.config
	rest := slices.DeleteFunc(slices.Sorted(maps.Keys(c.Reviewers)), func(name string) bool {
		return slices.ContainsFunc(c.Stages, func(s Stage) bool {
			return s.Kind == Review && slices.Contains(s.Reviewers, name)
		})
	})
	var kept []Stage
	var places []int
	ran := map[string]bool{}
	for i, stage := range c.Stages {
		listed := stage.Reviewers != nil
		stage.Reviewers = slices.DeleteFunc(slices.Clone(stage.Reviewers), func(name string) bool {
			_, enabled := c.Reviewers[name]
			return !enabled
		})
		if stage.Kind == Review && !listed {
			stage.Reviewers = slices.Clone(rest)
		}
		// To the engine, a validate stage with an empty list would mean all reviewers.
		if len(stage.Reviewers) == 0 && (listed || stage.Kind == Review) || stage.Kind == Validate && len(ran) == 0 {
			l.note(c.Where(stageKey(i)...), "%q is left out, as none of its reviewers runs", stage.Name)
			continue
		}
		for _, name := range stage.Reviewers {
			if stage.Kind == Review {
				ran[name] = true
			} else if stage.Kind == Validate && !ran[name] {
				l.refuse(stageKey(i, "reviewers"), "%s does not run before this stage, so it has no findings to check",
					name)
			}
		}
		kept, places = append(kept, stage), append(places, i)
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

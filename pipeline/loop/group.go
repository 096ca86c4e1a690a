package loop

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"text/template"

	"github.com/empanel-dev/empanel/configs"
)

// Group is the work of one fixer. No two groups share a file.
type Group struct {
	ID         string   `json:"id"`
	FindingIDs []string `json:"finding_ids"`
	Files      []string `json:"files"`
	// After names the groups that must end before this one starts. They come earlier in the list.
	After  []string `json:"after"`
	Prompt string   `json:"prompt"`
}

func (f Finding) files() []string { return append([]string{f.Path}, f.RelatedFiles...) }

// everywhere puts the places of the finding's duplicates in its body, since a fix must reach them too.
func (f Finding) everywhere() Finding {
	if len(f.AlsoAt) > 0 {
		f.Body += "\n\nThe same defect was also reported at:\n- " + strings.Join(f.AlsoAt, "\n- ")
	}
	return f
}

// group merges findings that share a file or depend on each other in a circle, and orders the
// groups by their dependencies.
//
// A dependency is an edge one way, and a shared file an edge both ways. The groups are then the
// graph's strongly connected components, which Tarjan's algorithm gives with dependencies first.
func group(open []Finding) []Group {
	index, holder := map[string]int{}, map[string]int{}
	for i, f := range open {
		index[f.ID] = i
	}
	edges := make([][]int, len(open))
	for i, f := range open {
		for _, file := range f.files() {
			file = strings.ToLower(file) // On many disks these are one file.
			if other, ok := holder[file]; ok {
				edges[i], edges[other] = append(edges[i], other), append(edges[other], i)
			}
			holder[file] = i
		}
		for _, id := range f.DependsOn {
			if other, ok := index[id]; ok {
				edges[i] = append(edges[i], other)
			}
		}
	}

	groups := []Group{}
	groupOf := make([]string, len(open))
	depth := make([]int, len(open)) // from 1, the place on the stack
	var stack []int
	var visit func(i int) (lowest int)
	visit = func(i int) int {
		stack = append(stack, i)
		depth[i] = len(stack)
		lowest := depth[i]
		for _, next := range edges[i] {
			if depth[next] == 0 {
				lowest = min(lowest, visit(next))
			} else if groupOf[next] == "" {
				lowest = min(lowest, depth[next])
			}
		}
		if lowest < depth[i] {
			return lowest
		}
		g := Group{ID: fmt.Sprint("group-", len(groups)+1), After: []string{}}
		members := slices.Sorted(slices.Values(stack[depth[i]-1:]))
		stack = stack[:depth[i]-1]
		for _, m := range members {
			g.FindingIDs, g.Files = append(g.FindingIDs, open[m].ID), append(g.Files, open[m].files()...)
			for _, next := range edges[m] {
				if before := groupOf[next]; before != "" && before != g.ID && !slices.Contains(g.After, before) {
					g.After = append(g.After, before)
				}
			}
			groupOf[m] = g.ID
		}
		g.Files = slices.Compact(slices.Sorted(slices.Values(g.Files)))
		groups = append(groups, g)
		return lowest
	}
	for i := range open {
		if depth[i] == 0 {
			visit(i)
		}
	}
	return groups
}

var fixTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.ParseFS(configs.FS, "prompts/fix.md"))
})

func (s *State) fixPrompt(g Group) string {
	settled := slices.Concat(s.with(verifiedFix), s.with(rejected), s.with(deferred))
	data := struct {
		Files, Settled string
		Findings       []Finding
		Verify         []string
	}{Files: strings.Trim(fmt.Sprintf("%q", g.Files), "[]"), Verify: s.Verify, Settled: history(settled)}
	for _, id := range g.FindingIDs {
		data.Findings = append(data.Findings, s.find(id).everywhere())
	}
	var text strings.Builder
	if err := fixTemplate().Execute(&text, data); err != nil {
		panic(err) // The template is embedded, and the tests run it.
	}
	return strings.TrimSpace(text.String())
}

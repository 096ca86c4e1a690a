package acp

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
)

// tool is what is known of a tool call. Each message about it may leave out what has not changed.
type tool struct {
	ToolCallID, Kind, Title, Status string
	Locations                       []struct{ Path string }
}

func (t *tool) edits() bool { return t.Kind == "edit" || t.Kind == "delete" || t.Kind == "move" }

// choice is an answer that the agent offers to its request for permission.
type choice struct{ OptionID, Kind string }

// track joins the news to what was known.
func (r *run) track(news tool) *tool {
	if known := r.tools[news.ToolCallID]; known != nil {
		news.Kind = cmp.Or(news.Kind, known.Kind)
		if news.Locations == nil {
			news.Locations = known.Locations
		}
	}
	r.tools[news.ToolCallID] = &news
	return &news
}

// decide answers a request for permission. It never answers "always", which would end the asking.
func (r *run) decide(news tool, choices []choice) object {
	want := "reject_once"
	if r.permits(r.track(news)) {
		want = "allow_once"
	}
	for _, c := range choices {
		if c.Kind == want {
			return object{"outcome": "selected", "optionId": c.OptionID}
		}
	}
	return object{"outcome": "cancelled"}
}

func (r *run) permits(t *tool) bool {
	for _, location := range t.Locations {
		path := location.Path
		if !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(r.setup.Root), path)
		}
		// An agent may name the folder with its symbolic links resolved.
		resolved, _ := filepath.EvalSymlinks(r.setup.Root)
		if !within(r.setup.Root, path) && !within(resolved, path) {
			return false
		}
	}
	return len(t.Locations) > 0 && (t.Kind == "read" || t.Kind == "search" || t.edits() && r.setup.Write)
}

// within leaves out .git, where an edit could make git run a command.
func within(root, path string) bool {
	rest, err := filepath.Rel(root, path)
	inGit := slices.Contains(strings.Split(strings.ToLower(filepath.ToSlash(rest)), "/"), ".git")
	return err == nil && filepath.IsLocal(rest) && !inGit
}

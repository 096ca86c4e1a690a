package forge

import (
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

// What was posted is recorded only on the forge, in a hidden marker. It counts only as the very
// first line of a comment by the token's own user, where no text from a change or a model can be.
const (
	markerStart = "<!-- empanel:1 "
	markerEnd   = " -->"

	findingKind = "finding"
	summaryKind = "summary"
	answerKind  = "answer"
)

type marker struct {
	Kind     string `json:"kind"`
	Pipeline string `json:"pipeline,omitempty"`
	// Commit and Target are the head and the target branch that a summary is about.
	Commit string `json:"commit,omitempty"`
	Target string `json:"target,omitempty"`
	// These are what Finding.Same needs. The ID of an answer names the comment that it is for.
	ID     string   `json:"id,omitempty"`
	Place  string   `json:"place,omitempty"`
	Path   string   `json:"path,omitempty"`
	Title  string   `json:"title,omitempty"`
	Merged []string `json:"merged,omitempty"`
	// Closed says that the comment no longer holds, and that the first line of its text says why.
	Closed bool `json:"closed,omitempty"`
	// Stranger is who an answer has refused for want of the right.
	Stranger string `json:"stranger,omitempty"`
}

func (c *Client) markerOf(f pipeline.Finding) marker {
	return marker{Kind: findingKind, Pipeline: c.pipeline, ID: f.ID, Place: f.Place, Path: f.Path, Title: f.Title,
		Merged: f.Merged[:min(len(f.Merged), 20)]}
}

func (m marker) finding() pipeline.Finding {
	return pipeline.Finding{ID: m.ID, Place: m.Place, Merged: m.Merged,
		Finding: sdk.Finding{Path: m.Path, Title: m.Title}}
}

// over puts the marker over a comment's text.
func (m marker) over(text string) string {
	data, _ := json.Marshal(m) // It holds only strings.
	return markerStart + base64.StdEncoding.EncodeToString(data) + markerEnd + "\n\n" + text
}

func readMarker(body string) (m marker, text string, ok bool) {
	body, marked := strings.CutPrefix(body, markerStart)
	encoded, text, _ := strings.Cut(body, markerEnd)
	data, err := base64.StdEncoding.DecodeString(encoded)
	ok = marked && err == nil && json.Unmarshal(data, &m) == nil
	return m, strings.TrimLeft(text, "\r\n"), ok
}

// posted is a comment of ours.
type posted struct {
	comment
	marker marker
	text   string
}

// ours picks the comments of a kind that the user me posted for this client's pipeline.
func (c *Client) ours(comments []comment, kind, me string) (found []posted) {
	for _, comment := range comments {
		m, text, ok := readMarker(comment.body)
		if ok && comment.author == me && m.Kind == kind && m.Pipeline == c.pipeline {
			found = append(found, posted{comment, m, text})
		}
	}
	return found
}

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
	summaryMarker = "<!-- empanel:1 summary -->"
	findingPrefix = "<!-- empanel:1 finding "
	markerEnd     = " -->"
)

// marker holds what Finding.Same needs.
type marker struct {
	ID     string   `json:"id"`
	Place  string   `json:"place"`
	Path   string   `json:"path"`
	Title  string   `json:"title"`
	Merged []string `json:"merged,omitempty"`
	// Closed says that we found the finding gone or dismissed.
	Closed bool `json:"closed,omitempty"`
}

func markerOf(f pipeline.Finding) marker {
	return marker{ID: f.ID, Place: f.Place, Path: f.Path, Title: f.Title, Merged: f.Merged[:min(len(f.Merged), 20)]}
}

func (m marker) finding() pipeline.Finding {
	return pipeline.Finding{ID: m.ID, Place: m.Place, Merged: m.Merged, Finding: sdk.Finding{Path: m.Path, Title: m.Title}}
}

// over puts the marker over a comment's text.
func (m marker) over(text string) string {
	data, _ := json.Marshal(m) // It holds only strings.
	return findingPrefix + base64.StdEncoding.EncodeToString(data) + markerEnd + "\n\n" + text
}

func readMarker(body string) (m marker, text string, ok bool) {
	body, marked := strings.CutPrefix(body, findingPrefix)
	encoded, text, _ := strings.Cut(body, markerEnd)
	data, err := base64.StdEncoding.DecodeString(encoded)
	ok = marked && err == nil && json.Unmarshal(data, &m) == nil
	return m, strings.TrimLeft(text, "\r\n"), ok
}

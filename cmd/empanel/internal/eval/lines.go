package eval

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
)

// line is one commit in a file of JSON Lines. Other fields are ignored.
type line struct {
	Version                    int
	ID, Repository, Base, Head string
	Defect                     *string
	Path                       string
	Line                       int
	Needs, Link                string
	FixedBy                    string `json:"fixed_by"`
}

var ownerAndName = regexp.MustCompile(`^([\w-]+)/(\.?[\w-][\w.-]*)$`)

// parseLines reads the JSON Lines of the named file. Its errors name the file and the line.
func parseLines(name string, data []byte, clones string) (cases []Case, err error) {
	n := 0
	for text := range bytes.Lines(data) {
		if n++; len(bytes.TrimSpace(text)) == 0 {
			continue
		}
		c, err := parseLine(text)
		if c.origin = fmt.Sprintf("%s:%d", name, n); err != nil {
			return nil, fmt.Errorf("%s: %w", c.origin, err)
		}
		if parts := ownerAndName.FindStringSubmatch(c.Repository); parts != nil {
			c.hosted = c.Repository
			// A folder of that name beside the file serves only if --clones has none.
			clone := cloneOf(clones, parts[1], parts[2])
			beside := filepath.Join(filepath.Dir(name), c.Repository)
			if clones != "" && (isRepository(clone) || !isRepository(beside)) {
				c.Repository = clone
			}
		}
		cases = append(cases, c)
	}
	if len(cases) == 0 {
		return nil, fmt.Errorf("%s holds no case; write one JSON object on each line", name)
	}
	return cases, nil
}

func parseLine(text []byte) (Case, error) {
	var l line
	err := json.Unmarshal(text, &l)
	wrong, mistyped := errors.AsType[*json.UnmarshalTypeError](err)
	worded := l.Defect != nil && strings.TrimSpace(*l.Defect) != ""
	switch {
	case l.Version > 1:
		return Case{}, fmt.Errorf("it has version %d, and this empanel reads version 1; upgrade empanel", l.Version)
	case mistyped && wrong.Field != "":
		return Case{}, fmt.Errorf("%s cannot be this JSON %s; give a whole number for line and version, "+
			"and a string for the rest", strings.ToLower(wrong.Field), wrong.Value)
	case mistyped:
		return Case{}, fmt.Errorf("it is a JSON %s; write one whole object on each line", wrong.Value)
	case err != nil:
		return Case{}, fmt.Errorf("it is not JSON (%w); write one whole object on each line", err)
	case l.Repository == "" || l.Base == "" || l.Head == "":
		return Case{}, errors.New("a case needs repository, base and head; add what is missing")
	case !worded && l.FixedBy != "":
		return Case{}, errors.New("it has fixed_by, but its defect is empty or missing; say there what goes wrong")
	}
	c := Case{
		Name:       cmp.Or(l.ID, fmt.Sprintf("%s-%.10s", filepath.Base(l.Repository), l.Head)),
		Repository: l.Repository, Base: l.Base, Head: l.Head, Expected: []Defect{}, kind: ordinary,
	}
	if worded {
		c.kind, c.fixedBy = escaped, l.FixedBy
		c.Expected = []Defect{{
			Place: Place{Path: l.Path, Line: l.Line}, Title: strings.TrimSpace(*l.Defect), Needs: l.Needs, Link: l.Link,
		}}
	}
	return c, nil
}

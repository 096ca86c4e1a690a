package script

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/empanel-dev/empanel/sdk"
)

const maxFile = 8 << 20

type script struct {
	Rules  []rule
	digest string
}

// rule is played for a call that fits each of its conditions. The zero rule fits all, and agrees.
type rule struct {
	Kind    string `json:"kind"`
	Label   string `json:"label"`
	Purpose string `json:"purpose"`
	File    string `json:"file"`
	// Contains is text of File, so that a rule can stop fitting once a fixer has been at work.
	Contains string `json:"contains"`
	Attempt  int    `json:"attempt"`

	Text     *string            `json:"text"`
	Findings []sdk.Finding      `json:"findings"`
	Verdicts map[string]verdict `json:"verdicts"`
	Proofs   map[string]proof   `json:"proofs"`
	Edits    []edit             `json:"edits"`
	Model    string             `json:"model"`
	Usage    sdk.Usage          `json:"usage"`
	Delay    duration           `json:"delay"`
	Actions  []string           `json:"actions"`

	Fault     string `json:"fault"`
	Message   string `json:"message"`
	Permanent bool   `json:"permanent"`
}

type verdict struct {
	Confidence    *int     `json:"confidence"`
	Severity      string   `json:"severity"`
	Fixed         *bool    `json:"fixed"`
	Reason        string   `json:"reason"`
	DuplicateOf   string   `json:"duplicate_of"`
	DependsOn     []string `json:"depends_on"`
	NeedsDecision string   `json:"needs_decision"`
}

type proof struct {
	ID      string            `json:"id"`
	Files   map[string]string `json:"files,omitempty"`
	Command string            `json:"command,omitempty"`
	Expect  string            `json:"expect,omitempty"`
	Cannot  string            `json:"cannot,omitempty"`
}

// edit replaces Old with New. Without Old, New is the whole file.
type edit struct {
	Path string `json:"path"`
	Old  string `json:"old"`
	New  string `json:"new"`
}

type duration time.Duration

func (d *duration) UnmarshalJSON(data []byte) error {
	value, err := time.ParseDuration(strings.Trim(string(data), `"`))
	if *d = duration(value); err != nil || value < 0 {
		return fmt.Errorf("delay is %s; write it as 500ms or 2s", data)
	}
	return nil
}

// match returns the first rule that fits. A label without a number fits all of a reviewer's copies.
func (s script) match(t task, attempt int, root string) rule {
	name, _, _ := strings.Cut(t.Label, " #")
	fits := func(want string, have ...string) bool { return want == "" || slices.Contains(have, want) }
	for _, r := range s.Rules {
		if fits(r.Kind, t.Kind) && fits(r.Label, t.Label, name) && fits(r.Purpose, t.Purpose) &&
			fits(r.File, t.Files...) && (r.Attempt == 0 || r.Attempt == attempt) && r.fitsText(root) {
			return r
		}
	}
	return rule{}
}

func (r rule) fitsText(root string) bool {
	if r.Contains == "" {
		return true
	}
	text, _ := os.ReadFile(filepath.Join(root, r.File)) // A deleted file contains nothing.
	return bytes.Contains(text, []byte(r.Contains))
}

func load(raw sdk.Options) (script, error) {
	var o options
	if err := raw.Decode(&o); err != nil || o.File == "" {
		return script{}, err
	}
	path := o.File
	if !filepath.IsAbs(path) {
		path = filepath.Join(raw.Dir, path)
	}
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxFile) {
		return script{}, fmt.Errorf("options.file must name a file of at most 8 MiB, and %s is not one", o.File)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return script{}, fmt.Errorf("options.file must name a script: %w", err)
	}
	s, err := parse(text)
	if err != nil {
		return script{}, fmt.Errorf("%s: %w", o.File, err)
	}
	s.digest = fmt.Sprintf("%x", sha256.Sum256(text))
	return s, nil
}

func parse(text []byte) (script, error) {
	// YAML lacks some of JSON's escapes, so JSON is taken as it is.
	if text = bytes.TrimPrefix(text, []byte("\uFEFF")); !json.Valid(text) {
		var value, more any
		decoder := yaml.NewDecoder(bytes.NewReader(text))
		err := decoder.Decode(&value)
		if err != nil && !errors.Is(err, io.EOF) {
			return script{}, err
		}
		if decoder.Decode(&more) == nil && more != nil {
			return script{}, errors.New("it holds more than one YAML document; put all rules in one")
		}
		if text, err = json.Marshal(value); err != nil {
			return script{}, fmt.Errorf("every key must be a string, so put quotes around it: %w", err)
		}
	}
	var outer struct {
		Version int
		Rules   []json.RawMessage
	}
	if err := strictly(text, &outer); err != nil {
		return script{}, err
	}
	if outer.Version != 1 {
		return script{}, errors.New("a script must have `version: 1`")
	}
	s := script{Rules: make([]rule, len(outer.Rules))}
	for i, text := range outer.Rules {
		err := strictly(text, &s.Rules[i])
		if err == nil {
			err = s.Rules[i].check()
		}
		if err != nil {
			return script{}, fmt.Errorf("rule %d: %w", i+1, err)
		}
	}
	return s, nil
}

func strictly(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s has the wrong type (%s)", strings.TrimSpace("the value "+wrong.Field), wrong.Value)
	} else if err != nil {
		return errors.New(strings.Replace(err.Error(), "json: unknown field", "unknown key", 1))
	}
	return nil
}

func (r rule) check() error {
	oneOf := func(key, value string, allowed ...string) error {
		if value != "" && !slices.Contains(allowed, value) {
			return fmt.Errorf("%s is %q; use one of %s", key, value, strings.Join(allowed, ", "))
		}
		return nil
	}
	problems := []error{
		oneOf("kind", r.Kind, "summary", "review", "validate", "prove", "recheck", "fix"),
		oneOf("purpose", r.Purpose, "run", "repair", "coverage"),
		oneOf("fault", r.Fault, "error", "terminated", "length", "hang", "crash", "garbage"),
	}
	refuse := func(wrong bool, message string) {
		if wrong {
			problems = append(problems, errors.New(message))
		}
	}
	refuse(r.Contains != "" && r.File == "", "contains needs `file`, the path to look in")
	refuse(r.Attempt < 0, "attempt counts from 1")
	refuse(r.Text != nil && len(r.Findings)+len(r.Verdicts)+len(r.Proofs) > 0,
		"text is the whole answer, so findings and verdicts would be lost; keep one")
	refuse(len(r.Findings) > 0 && r.Kind != "" && r.Kind != "review", "findings need `kind: review`")
	refuse(len(r.Verdicts) > 0 && r.Kind != "validate" && r.Kind != "recheck",
		"verdicts need `kind: validate` or `kind: recheck`")
	refuse(len(r.Proofs) > 0 && r.Kind != "prove", "proofs need `kind: prove`")
	refuse(r.Fault == "" && (r.Message != "" || r.Permanent),
		"message and permanent describe a fault; add `fault: error`")
	for _, e := range r.Edits {
		inGit := slices.Contains(strings.Split(strings.ToLower(filepath.ToSlash(e.Path)), "/"), ".git")
		refuse(!filepath.IsLocal(e.Path) || inGit,
			fmt.Sprintf("the edit's path %q must be inside the repository, and outside .git", e.Path))
	}
	return errors.Join(problems...)
}

// Package script is the executor whose answers and faults come from a file and from no model.
// It is for rehearsing a pipeline and for testing a plugin.
package script

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/plugins/internal/agent"
	"github.com/empanel-dev/empanel/sdk"
)

// New returns the executor.
func New() *sdk.Executor {
	return &sdk.Executor{
		Name: "script", Title: "Script", Doc: "Plays answers and faults from a file. No model is called.",
		Options: agent.Schema[options](descriptions, nil), Writes: true, Scripted: true,
		Check: check, Prompt: prompt,
	}
}

type options struct {
	File string `json:"file,omitempty"`
}

var descriptions = map[string]string{
	"file": "The script, in YAML or JSON. Without one, reviews find nothing and every candidate passes.",
}

func check(_ context.Context, setup sdk.Setup) (sdk.Ready, error) {
	s, err := load(setup.Options)
	return sdk.Ready{Found: "answers are scripted, and no model is called", Fingerprint: s.digest}, err
}

// task is the block that ends the host's prompt.
type task struct {
	Kind, Label, Purpose string
	Files                []string
	Candidates, Earlier  []candidate
}

type candidate struct{ ID, Title string }

// readTask takes the last block, because a diff may quote one.
func readTask(prompt string) (t task, err error) {
	const open = "<empanel-task>"
	at := strings.LastIndex(prompt, open)
	if at < 0 {
		return t, errors.New("the prompt has no task block")
	}
	return t, json.NewDecoder(strings.NewReader(prompt[at+len(open):])).Decode(&t)
}

func prompt(ctx context.Context, setup sdk.Setup, p sdk.Prompt) sdk.Outcome {
	s, loadErr := load(setup.Options)
	t, taskErr := readTask(p.Text)
	if err := errors.Join(loadErr, taskErr); err != nil {
		return sdk.Failure{Message: err.Error(), Permanent: true}
	}
	r := s.match(t, p.Attempt, setup.Root)
	failure := sdk.Failure{Diagnostics: sdk.Diagnostics{Usage: r.Usage}, Permanent: r.Permanent, PartialText: r.text(),
		LastText: r.text()}
	if r.Model != "" {
		provider, id := sdk.SplitModel(r.Model)
		failure.Model = &sdk.Model{Provider: provider, ID: id}
	}
	if err := r.edit(setup); err != nil {
		failure.Message, failure.Permanent = "the script's edits: "+err.Error(), true
		return failure
	}
	if r.work(ctx, p.Report); ctx.Err() != nil {
		failure.Reason, failure.Message = sdk.StopAborted, "the call was cancelled"
		return failure
	}
	switch r.Fault {
	case "":
		return sdk.Success{Diagnostics: failure.Diagnostics, Text: r.answer(t)}
	case "garbage":
		return sdk.Success{Diagnostics: failure.Diagnostics,
			Text: `A scripted answer that breaks its contract: {"findings": [{"`}
	case "crash":
		fmt.Fprintln(os.Stderr, cmp.Or(r.Message, "a scripted crash"))
		os.Exit(1)
	}
	failure.Reason, failure.Message = sdk.StopReason(r.Fault), cmp.Or(r.Message, "a scripted fault: "+r.Fault)
	return failure
}

// work spreads the rule's actions over its delay.
func (r rule) work(ctx context.Context, report func(sdk.Progress)) {
	actions := r.Actions
	if len(actions) == 0 {
		actions = []string{""}
	}
	for _, action := range actions {
		report(sdk.Progress{Action: action, Usage: r.Usage})
		select {
		case <-time.After(time.Duration(r.Delay) / time.Duration(len(actions))):
		case <-ctx.Done():
			return
		}
	}
	if r.Fault == "hang" {
		<-ctx.Done()
	}
}

func (r rule) text() string {
	if r.Text == nil {
		return ""
	}
	return *r.Text
}

func (r rule) answer(t task) string {
	var answer map[string]any
	switch {
	case r.Text != nil:
		return *r.Text
	case t.Kind == "review":
		answer = map[string]any{"reviewed_files": append([]string{}, t.Files...),
			"findings": append([]sdk.Finding{}, r.Findings...)}
	case t.Kind == "validate" || t.Kind == "recheck":
		answer = map[string]any{"verdicts": r.judge(t)}
	case t.Kind == "prove":
		answer = map[string]any{"proofs": r.prove(t)}
	default:
		return "A scripted answer. No model was called."
	}
	text, _ := json.Marshal(answer) // It holds only strings, numbers and lists.
	return string(text)
}

// judge gives a verdict for each candidate. A script cannot know ids, so it names them by title.
func (r rule) judge(t task) []map[string]any {
	ids := map[string]string{}
	for _, c := range slices.Concat(t.Earlier, t.Candidates) {
		ids[c.Title] = c.ID
	}
	verdicts := []map[string]any{}
	for _, c := range t.Candidates {
		v := r.Verdicts[c.Title]
		out := map[string]any{"id": c.ID, "reason": cmp.Or(v.Reason, "A scripted verdict.")}
		verdicts = append(verdicts, out)
		if t.Kind == "recheck" {
			out["fixed"] = v.Fixed == nil || *v.Fixed
			continue
		}
		after := []string{}
		for _, title := range v.DependsOn {
			if ids[title] != "" {
				after = append(after, ids[title])
			}
		}
		out["confidence"], out["depends_on"] = *cmp.Or(v.Confidence, new(90)), after
		if v.Severity != "" {
			out["severity"] = v.Severity
		}
		out["duplicate_of"], out["needs_decision"] = ids[v.DuplicateOf], v.NeedsDecision
	}
	return verdicts
}

func (r rule) prove(t task) (proofs []proof) {
	for _, c := range t.Candidates {
		p, listed := r.Proofs[c.Title]
		if p.ID = c.ID; !listed {
			p.Cannot = "The script has no proof of this."
		}
		proofs = append(proofs, p)
	}
	return proofs
}

func (r rule) edit(setup sdk.Setup) error {
	if len(r.Edits) == 0 {
		return nil
	}
	if !setup.Write {
		return errors.New("this call may only read; give the rule `kind: fix`")
	}
	root, err := os.OpenRoot(setup.Root)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, e := range r.Edits {
		text := e.New
		if e.Old != "" {
			before, err := root.ReadFile(e.Path)
			if err != nil {
				return err
			}
			if n := strings.Count(string(before), e.Old); n != 1 {
				return fmt.Errorf("old occurs %d times in %s, and must occur once", n, e.Path)
			}
			text = strings.Replace(string(before), e.Old, e.New, 1)
		}
		err := root.MkdirAll(filepath.Dir(e.Path), 0o777)
		if err := errors.Join(err, root.WriteFile(e.Path, []byte(text), 0o666)); err != nil {
			return err
		}
	}
	return nil
}

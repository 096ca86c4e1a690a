// Package prompt puts the prompts of configs/prompts together with a change.
//
// What calls have in common comes first and what is their own comes last, so that providers'
// prompt caches hit across reviewers and stages.
package prompt

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/configs"
	"github.com/empanel-dev/empanel/pipeline/internal/spell"
	"github.com/empanel-dev/empanel/sdk"
)

// Block is a titled piece of text that the host did not write.
type Block struct{ Title, Text string }

// Size is the room that the block takes in a prompt, with its heading and fence.
func (b Block) Size() int { return len(b.Title) + len(b.Text) + 120 }

// Material is what a call is shown before its task.
type Material struct {
	// Context is the same for every call of a run: a plan, a pull request's text.
	Context []Block
	// Messages are those of the change's commits.
	Messages string
	// Guidelines are the project's rules for these files.
	Guidelines []Block
	Files      []sdk.File
	// Remarks holds, by path, what a file's diff cannot show.
	Remarks map[string]string
	// Related is code of the head that the diff does not show, ready to print.
	Related string
	// Others names changed files that this call is not asked about.
	Others  string
	Summary string
	// Raised lists what earlier stages found, and Dismissed what the team has ruled to be false alarms.
	Raised, Dismissed string
	// Earlier is for a validator.
	Earlier []Earlier
}

// Candidate is a finding put up for a verdict.
type Candidate struct {
	ID string `json:"id"`
	sdk.Finding
	// Unplaced says that its quote was not found at its place. Code is what the diff may not show of that place.
	Unplaced bool   `json:"-"`
	Code     string `json:"-"`
}

// Earlier is a finding of an earlier review, which a candidate may repeat.
type Earlier struct {
	ID    string `json:"id"`
	Path  string `json:"path"`
	Line  int    `json:"line"`
	Title string `json:"title"`
	State string `json:"state"`
	// Text says more than the title does.
	Text string `json:"-"`
}

// Task is the block that ends every prompt.
type Task struct {
	Kind       string        `json:"kind"`
	Label      string        `json:"label"`
	Purpose    string        `json:"purpose"`
	Files      []string      `json:"files"`
	Candidates []taskSubject `json:"candidates,omitempty"`
	Earlier    []Earlier     `json:"earlier,omitempty"`
}

type taskSubject struct {
	ID    string `json:"id"`
	Path  string `json:"path"`
	Line  int    `json:"line"`
	Title string `json:"title"`
}

// Prompt is the text of one call.
type Prompt struct {
	Task Task
	// Shared is the length of the start that a shard's summary and all its reviews have in common.
	Shared int
	body   string
	// aside holds the parts of the body that can differ while the code is the same.
	aside []string
}

// Key returns the text that a saved answer is found by. It leaves out commit messages, dismissals and
// earlier findings, so that the same trees are never paid for twice.
func (p Prompt) Key() string {
	p.Task.Earlier = nil
	for _, part := range p.aside {
		p.body = strings.Replace(p.body, part, "", 1)
	}
	return p.String()
}

// String returns the text to send. The encoder escapes "<", so no title can end the task block.
func (p Prompt) String() string {
	task, _ := json.Marshal(p.Task)
	return p.body + "<empanel-task>" + spell.JSON(string(task)) + "</empanel-task>"
}

// System returns the system prompt of a fixer, or of any other call.
func System(fixer bool) string {
	if fixer {
		return file("fix-system")
	}
	return file("system")
}

// Summary asks for plain text. An empty brief is the built-in one.
func Summary(label string, m Material, brief string) Prompt {
	return compose("summary", label, m, nil, section("Your task", cmp.Or(brief, file("summary"))))
}

// Review asks for findings. Only a reviewer whose findings will be validated is told to cast a wide net.
func Review(label string, m Material, brief string, validated bool) Prompt {
	task := section("Your answer", file("review-answer")) + section("Your brief", brief)
	if validated {
		task = section("Your task", file("review")) + task
	}
	dismissed := fenced("Dismissed by the team", "dismissed", m.Dismissed)
	if dismissed != "" {
		dismissed += file("dismissed") + "\n"
	}
	p := compose("review", label, m, nil, dismissed+task)
	p.aside = append(p.aside, dismissed)
	return p
}

// Validate asks for a score for each candidate. An empty brief is the built-in one.
func Validate(label string, m Material, brief string, threshold int, candidates []Candidate) Prompt {
	form := strings.Replace(file("validate-answer"), "{threshold}", strconv.Itoa(threshold), 1)
	task := section("Your task", cmp.Or(brief, file("validate")))
	if slices.ContainsFunc(candidates, func(c Candidate) bool { return c.Unplaced }) {
		task += file("unplaced") + "\n"
	}
	task += section("Your answer", form)
	return compose("validate", label, m, candidates, task).among(m.Earlier)
}

// among shows a validator the findings of earlier reviews, so that it can say which a candidate repeats.
func (p Prompt) among(earlier []Earlier) Prompt {
	if len(earlier) == 0 {
		return p
	}
	var list strings.Builder
	for _, e := range earlier {
		const form = "id %s, %s, %s:%d: %s\n%s\n\n"
		fmt.Fprintf(&list, form, e.ID, e.State, spell.Name(e.Path), e.Line, e.Title, e.Text)
	}
	part := fenced("Findings of earlier reviews", "earlier", list.String()) + section("Repeats", file("earlier"))
	p.Task.Earlier, p.body, p.aside = earlier, p.body+part, append(slices.Clip(p.aside), part)
	return p
}

// Recheck asks whether each candidate is fixed. Failures is what their proofs printed, if they fail.
func Recheck(label string, m Material, candidates []Candidate, failures string) Prompt {
	printed := fenced("Proofs that do not pass", "output", failures)
	if printed != "" {
		printed += file("recheck-proof") + "\n"
	}
	p := compose("recheck", label, m, candidates, printed+section("Your task", file("recheck")))
	p.aside = append(p.aside, printed)
	return p
}

// Prove asks for a reproduction of each candidate. A brief adds to the built-in one.
func Prove(label string, m Material, brief, tools string, limit time.Duration, candidates []Candidate) Prompt {
	task := strings.NewReplacer("{limit}", limit.String(), "{tools}", strings.TrimSpace(tools)).Replace(file("prove"))
	return compose("prove", label, m, candidates, section("Your task", task+"\n"+brief))
}

// ProveAgain adds the proofs that did not count, and what they printed. That holds times and
// addresses, so it is left out of the key: a rerun that fails in the same ways pays for no call.
func (p Prompt) ProveAgain(proofs, output string) Prompt {
	printed := fenced("What they printed", "output", output)
	p.body += fenced("Your earlier proofs", "proofs", proofs) + printed + section("Try again", file("prove-again"))
	p.aside = append(slices.Clip(p.aside), printed)
	return p
}

// Fix asks for edits to the files.
func Fix(label, text string, files []string) Prompt {
	body := section("Your task", text) + legend(text)
	return Prompt{Task: Task{Kind: "fix", Label: label, Purpose: "run", Files: files}, body: body}
}

// maxEcho bounds the earlier answer that a second try is shown. It has the whole task again.
const maxEcho = 32 << 10

// Again asks for a better answer. The purpose is "repair" or "coverage".
func (p Prompt) Again(purpose, answer string, problem error) Prompt {
	p.Task.Purpose = purpose
	p.body += fenced("Your earlier answer", "answer", answer[:min(len(answer), maxEcho)]) +
		section("Try again", strings.Replace(file(purpose), "{problem}", problem.Error(), 1))
	return p
}

func compose(kind, label string, m Material, candidates []Candidate, task string) Prompt {
	p := Prompt{Task: Task{Kind: kind, Label: label, Purpose: "run", Files: sdk.Input{Files: m.Files}.Paths()}}
	var parts []string
	for _, block := range m.Context {
		parts = append(parts, fenced(block.Title, "context", block.Text))
	}
	p.aside = []string{fenced("Commit messages", "context", m.Messages)}
	parts = append(parts, p.aside...)
	for _, block := range m.Guidelines {
		title := "The project's rules, to hold the change to: " + block.Title
		parts = append(parts, fenced(title, "guideline", block.Text))
	}
	var list strings.Builder
	for _, c := range candidates {
		p.Task.Candidates = append(p.Task.Candidates, taskSubject{c.ID, c.Path, c.Line, c.Title})
		list.WriteString(c.String())
	}
	diff := numbered(m.Files, m.Remarks)
	parts = append(parts, section("The change", file("diff")+legend(diff, m.Others)), fenced("Diff", "diff", diff),
		fenced("Related code, as it is after the change", "related", m.Related),
		fenced("Also changed, and not part of this task", "files", m.Others))
	own := fenced("A summary, which may be wrong", "summary", m.Summary) +
		fenced("Found by earlier stages; do not report these again", "findings", m.Raised) +
		fenced("Candidates", "candidates", list.String()) + task
	p.body = strings.Join(append(parts, own), "")
	p.Shared = len(p.body) - len(own)
	return p
}

// String describes the candidate without the reviewer's confidence, which would sway the verdict.
func (c Candidate) String() string {
	place := fmt.Sprintf("%s:%d", spell.Name(c.Path), c.Line)
	if c.Side == "old" {
		place += " (a removed line)"
	}
	if c.Unplaced {
		place += " (place not confirmed)"
	}
	const form = "id %s, %s, %s: %s\nQuote: %s\n%s%s\n\n"
	return fmt.Sprintf(form, c.ID, c.Severity, place, c.Title, c.Evidence, c.Code, c.Body)
}

func section(title, text string) string {
	return "## " + title + "\n\n" + strings.TrimSpace(text) + "\n\n"
}

// fenced wraps text in a tag that holds the text's own digest, which the text cannot contain.
func fenced(title, name, text string) string {
	if text == "" {
		return ""
	}
	text = strings.ToValidUTF8(strings.TrimRight(text, "\n"), "\uFFFD")
	sum := sha256.Sum256([]byte(text))
	tag := fmt.Sprintf("%s-%x>", name, sum[:8])
	return "## " + spell.Name(title) + "\n\n<" + tag + "\n" + text + "\n</" + tag + "\n\n"
}

func file(name string) string {
	text, err := configs.FS.ReadFile("prompts/" + name + ".md")
	if err != nil {
		panic(err) // The files are embedded.
	}
	return string(text)
}

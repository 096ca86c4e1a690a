package mine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/empanel-dev/empanel/configs"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/config"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
)

// Result is what the calls made of a plan.
type Result struct {
	// Cases holds those with a defect, and then the ordinary ones.
	Cases []Case
	// Failed counts the causes whose call failed.
	Failed int

	defects, calls, saved int
	usage                 sdk.Usage
	scripted, dryRun      bool
}

// Word asks the request's agent what each cause's defect is, with up to jobs calls at once, and tells
// progress of each. A dry run only estimates the calls. An error means that no model was called.
func (p *Plan) Word(ctx context.Context, request pipeline.Request, jobs int, progress func(string)) (*Result, error) {
	err := p.checkAgent(ctx, request)
	if _, none := errors.AsType[*pipeline.NoAgentError](err); none && request.DryRun {
		return &Result{dryRun: true, calls: len(p.candidates)}, nil // The links are worth seeing before any set-up.
	} else if err != nil {
		return nil, err
	}
	if request.Config.Budget != (config.Budget{}) {
		jobs = 1 // Each call is given what the ones before it left.
	}
	w := &wording{repository: p.repository, request: request, result: Result{dryRun: request.DryRun}}
	cases := make([]Case, len(p.candidates))
	var running errgroup.Group
	running.SetLimit(jobs)
	for i, c := range p.candidates {
		running.Go(func() error {
			if ctx.Err() != nil {
				return nil
			}
			worded, reason, err := w.word(ctx, c)
			w.mu.Lock()
			defer w.mu.Unlock()
			outcome := worded.Defect
			switch {
			case err != nil:
				w.result.Failed++
				p.leave(c.cause, whyFailed)
				outcome = "INCOMPLETE: " + err.Error()
			case request.DryRun:
				return nil
			case worded.Defect == "":
				p.leave(c.cause, whyNoDefect)
				outcome = "no defect: " + reason
			default:
				cases[i] = worded
			}
			progress(fmt.Sprintf("[%d/%d] %s: %s", i+1, len(cases), c.ID, clip(outcome, 300)))
			return nil
		})
	}
	_ = running.Wait()
	cases = slices.DeleteFunc(cases, func(c Case) bool { return c.Defect == "" })
	w.result.defects, w.result.Cases = len(cases), append(cases, p.drawn...)
	return &w.result, nil
}

// checkAgent tells a wrong set-up, which every call would meet, from a call that fails.
func (p *Plan) checkAgent(ctx context.Context, request pipeline.Request) (err error) {
	if len(p.candidates) == 0 {
		return nil
	}
	if request.Snapshot, err = p.repository.take(ctx, p.candidates[0].fixes[0], request.StateDir); err != nil {
		return err
	}
	defer request.Snapshot.Close()
	_, err = pipeline.Judge(ctx, request, "", 0, nil)
	return err
}

func (r repository) take(ctx context.Context, f fix, stateDir string) (*snapshot.Snapshot, error) {
	return snapshot.Take(ctx, snapshot.Target{Dir: r.dir, StateDir: stateDir, Base: f.base().id, Head: f.id})
}

// wording is the calls of one run, and their accounts.
type wording struct {
	repository repository
	request    pipeline.Request
	mu         sync.Mutex
	result     Result
}

// word tries the cause's fixes until one shows a defect. If none does, it gives the model's reason.
func (w *wording) word(ctx context.Context, c candidate) (_ Case, reason string, _ error) {
	caused, err := w.repository.diff(ctx, c.cause, 3)
	if err != nil {
		return Case{}, "", err
	}
	for _, f := range c.fixes {
		answer, err := w.ask(ctx, f, background(c.cause, caused, f.place))
		if err != nil || w.request.DryRun {
			return Case{}, "", err
		}
		v, _ := parseVerdict(pipeline.Mask(answer.Text)) // It has passed the check.
		if reason = v.reason; v.defect != "" {
			c.FixedBy, c.Link, c.Path, c.Line, c.FixHasTest = f.id, f.link, f.place.path, f.place.line, &f.hasTest
			c.Defect, c.Needs, c.Scripted = v.defect, v.needs, answer.Scripted
			return c.Case, "", nil
		}
	}
	return Case{}, reason, nil
}

func (w *wording) ask(ctx context.Context, f fix, shown []pipeline.Context) (answer pipeline.Answer, err error) {
	request := w.request
	if request.Snapshot, err = w.repository.take(ctx, f, request.StateDir); err != nil {
		return answer, err
	}
	defer request.Snapshot.Close()
	request.Context, request.Config = shown, new(*request.Config)
	w.mu.Lock()
	request.Config.Budget = remaining(request.Config.Budget, w.result.usage)
	w.mu.Unlock()

	brief, _ := configs.FS.ReadFile("prompts/mine.md") // It is embedded.
	check := func(text string) error {
		_, err := parseVerdict(text)
		return err
	}
	answer, err = pipeline.Ask(ctx, request, pipeline.Question{Label: "mine", Brief: string(brief), Check: check})

	w.mu.Lock()
	defer w.mu.Unlock()
	r := &w.result
	r.scripted, r.usage = r.scripted || answer.Scripted, r.usage.Add(answer.Estimate)
	for _, e := range answer.Executions {
		if r.usage = r.usage.Add(e.Usage); e.Cached {
			r.saved++
		}
	}
	r.calls++
	return answer, err
}

// remaining never gives zero for a limit, which would lift it. Saved calls pass the smallest budget.
func remaining(b config.Budget, spent sdk.Usage) config.Budget {
	if b.MaxTokens > 0 {
		b.MaxTokens = max(b.MaxTokens-spent.Tokens(), 1)
	}
	if b.MaxUSD > 0 {
		b.MaxUSD = max(b.MaxUSD-spent.CostUSD, math.SmallestNonzeroFloat32)
	}
	return b
}

// background is what a call is shown of the cause. The file with the place comes first, so that it is cut last.
func background(cause *commit, caused []file, p place) []pipeline.Context {
	const maxMessage, maxDiff = 4 << 10, 32 << 10
	caused = slices.Clone(caused)
	rank := func(f file) role {
		if f.path == p.path {
			return source + 1
		}
		return roleOf(cmp.Or(f.path, f.oldPath))
	}
	slices.SortStableFunc(caused, func(a, b file) int { return cmp.Compare(rank(b), rank(a)) })
	var diff strings.Builder
	for _, f := range caused {
		diff.WriteString(f.text)
	}
	where := p.path
	if p.line > 0 {
		where = fmt.Sprintf("%s:%d: %s", p.path, p.line, clip(p.text, 300))
	}
	return []pipeline.Context{
		{Title: "The cause: its message", Text: "commit " + cause.id + "\n\n" + clip(cause.message, maxMessage)},
		{Title: "The cause: its diff", Text: clip(diff.String(), maxDiff)},
		{Title: "The cause: a place that the fix touches", Text: where},
	}
}

func clip(text string, size int) string {
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size], "") + " [cut]"
}

// verdict is an answer: a defect, or the reason why there is none.
type verdict struct{ defect, needs, reason string }

func parseVerdict(text string) (v verdict, err error) {
	const maxDefect, marks = 2000, "*_`#>- \t\r\n"
	var kept []string
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(line, ":")
		key, value = strings.ToLower(strings.Trim(key, marks)), strings.Trim(value, marks)
		switch {
		case strings.HasPrefix(key, "not a defect"), key == "no defect", key == "no defect.":
			return verdict{reason: cmp.Or(value, strings.TrimSpace(line))}, nil
		case key == "needs":
			v.needs = strings.ReplaceAll(strings.ToLower(strings.Trim(value, marks+".")), " ", "-")
			if !slices.Contains([]string{"diff", "function", "other-file", "running"}, v.needs) {
				return v, errors.New("the line of needs must hold one of diff, function, other-file and running")
			}
		case !strings.HasPrefix(line, "```"):
			kept = append(kept, strings.Fields(line)...)
		}
	}
	switch v.defect = strings.Join(kept, " "); {
	case v.defect == "":
		return v, errors.New("it neither describes a defect nor says that there is none")
	case strings.HasPrefix(v.defect, "{"):
		return v, errors.New("it must be plain sentences, and not JSON")
	case len(v.defect) > maxDefect:
		return v, errors.New("it is far longer than three sentences")
	}
	return v, nil
}

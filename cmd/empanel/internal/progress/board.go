package progress

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/sdk"
)

// board is what the events of one run add up to.
type board struct {
	began  time.Time
	stages []*stage
	over   bool
}

type stage struct {
	name  string
	state state
	rows  []*row
}

type state int

const (
	waiting state = iota
	running
	done
	failed
	notNeeded
)

type row struct {
	label, model, action string
	state                state
	shards, shardsDone   int
	began, ended         time.Time
	// trouble is the last recovery, or the failure.
	trouble string
	// spent is of the calls that have ended, and live of the running ones, by shard.
	spent sdk.Usage
	live  map[int]sdk.Usage
}

func newBoard(start pipeline.Event) *board {
	b := &board{began: start.Time}
	for _, planned := range start.Plan.Stages {
		s := &stage{name: planned.Name}
		for _, m := range planned.Members {
			s.rows = append(s.rows, &row{label: m.Label, model: cmp.Or(m.Model, m.Executor), live: map[int]sdk.Usage{}})
		}
		b.stages = append(b.stages, s)
	}
	return b
}

func (b *board) apply(e pipeline.Event) {
	b.over = e.Event == pipeline.RunComplete
	for _, s := range b.stages {
		if s.name != e.Stage {
			continue
		}
		states := map[string]state{
			pipeline.StageStart: running, pipeline.StageComplete: done, pipeline.StageFailed: failed,
		}
		s.state = cmp.Or(states[e.Event], s.state)
		for _, r := range s.rows {
			if r.label == e.Label {
				r.apply(e)
			} else if s.state > running && r.state == waiting {
				r.state = notNeeded
			}
		}
	}
}

func (r *row) apply(e pipeline.Event) {
	r.model = cmp.Or(e.Model, r.model)
	switch e.Event {
	case pipeline.ReviewerStart, pipeline.UnitStart:
		r.state, r.began, r.shards, r.action = running, e.Time, e.Shards, "working"
	case pipeline.CallStart:
		actions := map[string]string{"repair": "repairing its answer", "coverage": "covering missed files"}
		r.action = cmp.Or(actions[e.Purpose], "thinking")
	case pipeline.CallProgress:
		r.action, r.live[e.Shard] = cmp.Or(e.Action, r.action), e.Usage
	case pipeline.CallWait:
		r.action = e.Action
	case pipeline.CallEnd:
		r.spent = r.spent.Add(e.Usage)
		delete(r.live, e.Shard)
	case pipeline.ShardComplete:
		r.shardsDone++
	case pipeline.ReviewerRetry, pipeline.UnitRetry:
		r.trouble = fmt.Sprintf("recovery, attempt %d, after: %s", e.Attempt, e.Error)
	case pipeline.ReviewerFailed, pipeline.UnitFailed:
		r.state, r.ended, r.action = failed, e.Time, "FAILED"
		r.trouble = fmt.Sprintf("attempt %d, %s: %s", e.Attempt, e.StopReason, e.Error)
		if e.StopReason == sdk.StopAborted {
			r.action, r.trouble = "interrupted", ""
		}
	case pipeline.ReviewerComplete, pipeline.UnitComplete:
		r.state, r.ended, r.action = done, e.Time, "done"
		if e.Findings > 0 {
			r.action = fmt.Sprint(e.Findings, " raised")
		}
		if e.Cached {
			r.action += " (saved)"
		}
	}
}

func (r *row) usage() sdk.Usage {
	total := r.spent
	for _, usage := range r.live {
		total = total.Add(usage)
	}
	return total
}

// screen is where a board is drawn.
type screen struct {
	width, height int
	color         bool
}

func (s screen) paint(style, text string) string {
	if !s.color || style == "" {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

// fit cuts or pads text to exactly n columns.
func fit(text string, n int) string {
	text = ansi.Truncate(report.Line(text), n, "…")
	return text + strings.Repeat(" ", max(0, n-ansi.StringWidth(text)))
}

func (s screen) mark(of state, now time.Time) string {
	spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	return map[state]string{
		waiting: s.paint("2", "·"), running: s.paint("36", string(spinner[now.UnixMilli()/100%10])),
		done: s.paint("32", "✓"), failed: s.paint("1;31", "✗"), notNeeded: s.paint("2", "-"),
	}[of]
}

// draw returns lines that fit the screen, with a column to spare so that none wraps.
func (b *board) draw(s screen, now time.Time) (lines []string) {
	width, labels, models := min(s.width-1, 120), 0, 0
	var total sdk.Usage
	for _, st := range b.stages {
		for _, r := range st.rows {
			labels, models = max(labels, ansi.StringWidth(r.label)+2), max(models, ansi.StringWidth(r.model))
			total = total.Add(r.usage())
		}
	}
	const figures = 22 // time, tokens and cost
	labels, models = min(labels, 24), min(models, (width-figures-labels)*2/5)
	actions := min(40, max(0, width-figures-labels-models-6))
	for _, st := range b.stages {
		indent := ""
		if len(st.rows) != 1 || st.rows[0].label != st.name {
			lines, indent = append(lines, s.mark(st.state, now)+" "+report.Line(st.name)), "  "
		}
		for _, r := range st.rows {
			lines = append(lines, r.draw(s, now, indent, labels, models, actions)...)
		}
	}
	if hidden := len(lines) - max(s.height-3, 1); hidden > 0 && !b.over {
		lines = append(lines[:len(lines)-hidden], fmt.Sprintf("  and %d more lines", hidden))
	}
	caption := fit("  total time, tokens and cost", labels+models+actions+6)
	lines = append(lines, s.paint("2", caption+figuresOf(now.Sub(b.began), total)))
	for i, line := range lines {
		lines[i] = ansi.Truncate(strings.TrimRight(line, " "), width, "…")
	}
	return lines
}

func (r *row) draw(s screen, now time.Time, indent string, labels, models, actions int) []string {
	model, action := r.model, r.action
	if ansi.StringWidth(model) > models {
		_, model = sdk.SplitModel(model)
	}
	switch {
	case r.state == notNeeded:
		action = "not needed"
	case r.state == running && r.shards > 1:
		action = fmt.Sprintf("%d/%d %s", r.shardsDone, r.shards, action)
	}
	line := indent + s.mark(r.state, now) + " " + fit(r.label, labels-len(indent)) + "  " +
		s.paint("2", fit(model, models)) + "  " +
		s.paint(map[state]string{failed: "1;31", notNeeded: "2"}[r.state], fit(action, actions))
	if !r.began.IsZero() {
		line += figuresOf(cmp.Or(r.ended, now).Sub(r.began), r.usage())
	}
	if r.trouble == "" {
		return []string{line}
	}
	color := cmp.Or(map[state]string{failed: "31"}[r.state], "33")
	return []string{line, indent + "  " + s.paint(color, "↳ "+report.Line(r.trouble))}
}

func figuresOf(elapsed time.Duration, usage sdk.Usage) string {
	var tokens, cost string
	switch n := float64(usage.Tokens()); {
	case n >= 1e6:
		tokens = fmt.Sprintf("%.1fM", n/1e6)
	case n > 0:
		tokens = fmt.Sprintf("%.1fk", n/1e3)
	}
	if usage.CostUSD > 0 {
		cost = fmt.Sprintf("$%.3f", usage.CostUSD)
	}
	return fmt.Sprintf("%7s%7s%8s", elapsed.Round(time.Second), tokens, cost)
}

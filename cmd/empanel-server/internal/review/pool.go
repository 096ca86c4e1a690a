package review

import (
	"slices"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/settings"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/sdk"
)

const (
	drawUpdate = "draw"
	// mustWait is the type of the error that rejects a draw which would only be told to wait again.
	// Temporal keeps no record of a rejected update, so waiting adds nothing to the history.
	mustWait = "must-wait"
)

// pool is a review's one budget, in its workflow. It has the rules of the CLI's ledger. Only a
// running call holds any of it, so a unit that waits for a slot keeps nothing from the others.
type pool struct {
	limit settings.Cap
	// ended is what the units that have ended took of the limit, and reported what their results show.
	// They differ by the calls that gave no usage, such as those that a provider refused.
	ended, reported sdk.Usage
	open            []account
}

// account is that of a unit which has been scheduled and has not ended.
type account struct {
	// unit is the activity's id.
	unit string
	try  int32
	// lost is what the earlier tries reported.
	lost sdk.Usage
	standing
}

// standing is where one try of a unit stands. Each figure includes the one before it.
type standing struct {
	// Settled is for the calls that have ended, Used adds what the running ones have reported, and
	// Held raises each of those to its estimate.
	Settled sdk.Usage `json:"settled,omitzero"`
	Used    sdk.Usage `json:"used,omitzero"`
	Held    sdk.Usage `json:"held,omitzero"`
}

// draw tells the pool where a unit stands, and may ask for a call's estimate. It is safe to repeat.
type draw struct {
	Unit string `json:"unit"`
	Try  int32  `json:"try"`
	// Lost is what the heartbeats of the earlier tries reported.
	Lost sdk.Usage `json:"lost,omitzero"`
	standing
	Wants sdk.Usage `json:"wants,omitzero"`
	// Tries has the try that Temporal is at for each unit that has lost a worker.
	Tries map[string]int32 `json:"tries,omitempty"`
}

// grant answers a draw.
type grant struct {
	// Spent says that what was asked for cannot fit, and Wait that it may once running calls end.
	Spent bool `json:"spent,omitempty"`
	Wait  bool `json:"wait,omitempty"`
	// Others is all that has been used, except by this try. Lost is the earlier tries' part of that.
	Others sdk.Usage `json:"others,omitzero"`
	Lost   sdk.Usage `json:"lost,omitzero"`
}

// reach gives up the earlier tries: what they reported stays spent, and what they held is free.
func (a *account) reach(try int32) {
	if try > a.try {
		a.try, a.lost, a.standing = try, a.lost.Add(a.Used), standing{}
	}
}

func (p *pool) find(unit string) int {
	return slices.IndexFunc(p.open, func(a account) bool { return a.unit == unit })
}

func (p *pool) draw(d draw) (g grant) {
	at := p.find(d.Unit)
	if at < 0 || d.Try < p.open[at].try {
		return grant{Spent: true} // Nobody waits for its result.
	}
	own := &p.open[at]
	own.reach(d.Try)
	own.lost, own.standing = larger(own.lost, d.Lost), d.standing
	settled := p.ended
	g.Others, g.Lost = p.ended, own.lost
	for i := range p.open {
		a := &p.open[i]
		if a != own {
			a.reach(d.Tries[a.unit])
			g.Others = g.Others.Add(a.Used)
		}
		settled, g.Others = settled.Add(a.lost).Add(a.Settled), g.Others.Add(a.lost)
	}
	switch {
	case d.Wants == sdk.Usage{}:
	case !fits(p.limit, settled.Add(d.Wants)):
		g.Spent = true
	case !fits(p.limit, p.ended.Add(p.underWay()).Add(d.Wants)):
		g.Wait = true
	default:
		own.Held = own.Held.Add(d.Wants)
	}
	return g
}

// underWay is what the open units have taken, with each running call at no less than its estimate.
func (p *pool) underWay() (total sdk.Usage) {
	for _, a := range p.open {
		total = total.Add(a.lost).Add(a.Held)
	}
	return total
}

// serve answers the units' draws.
func (p *pool) serve(ctx workflow.Context) error {
	return workflow.SetUpdateHandlerWithOptions(ctx, drawUpdate,
		func(_ workflow.Context, d draw) (grant, error) { return p.draw(d), nil },
		workflow.UpdateHandlerOptions{Validator: func(d draw) error {
			trial := pool{limit: p.limit, ended: p.ended, open: slices.Clone(p.open)}
			if trial.draw(d).Wait && slices.Equal(trial.open, p.open) {
				return temporal.NewApplicationError("running calls hold what is left of the budget", mustWait)
			}
			return nil
		}})
}

func (p *pool) begin(unit string) { p.open = append(p.open, account{unit: unit, try: 1}) }

// end settles a unit by its result, unless the pool has heard of more.
func (p *pool) end(unit string, result pipeline.UnitResult) {
	var spent sdk.Usage
	for _, e := range result.Executions {
		spent = spent.Add(e.Usage)
	}
	at := p.find(unit)
	if f := result.Failure; f != nil && isOutage(*f) && f.PartialText == "" {
		// It runs again, and the estimates of calls that were turned away must not use up its budget.
		p.open[at].standing = standing{}
	}
	p.ended = p.ended.Add(larger(spent, p.open[at].lost.Add(p.open[at].Used)))
	p.reported = p.reported.Add(larger(spent, p.open[at].lost))
	p.open = slices.Delete(p.open, at, at+1)
}

// stop refuses all further draws, and returns what the review has spent, as far as is known.
func (p *pool) stop() sdk.Usage {
	spent := p.reported.Add(p.underWay())
	p.open = nil
	return spent
}

// larger has the more tokens and the more dollars of the two.
func larger(a, b sdk.Usage) sdk.Usage {
	dollars := max(a.CostUSD, b.CostUSD)
	if b.Tokens() > a.Tokens() {
		a = b
	}
	a.CostUSD = dollars
	return a
}

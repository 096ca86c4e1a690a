package mine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"slices"
	"time"
)

// choices is how many commits are measured for each one that is drawn.
const choices = 20

// ordinary draws commits that nothing names, of the cases' period and like them in size.
func (p *Plan) ordinary(ctx context.Context, h *history, o Options) (drawn []Case, err error) {
	pool := p.unnamed(h, o)
	pool = pool[:min(len(pool), min(o.Ordinary, len(pool))*choices)]
	if len(pool) == 0 {
		return nil, nil
	}
	sizes, err := p.repository.sizes(ctx, pool...)
	if err != nil {
		return nil, err
	}
	pool = slices.DeleteFunc(pool, func(c *commit) bool {
		s := sizes[c.id]
		return s.lines == 0 || o.MaxLines > 0 && s.lines > o.MaxLines || mainLanguage(s.paths) == ""
	})
	var wanted []int
	for _, c := range p.candidates {
		wanted = append(wanted, c.Lines)
	}
	slices.Sort(wanted)
	count := min(o.Ordinary, len(pool))
	for i := range count {
		unlike := func(c *commit) float64 {
			if len(wanted) == 0 {
				return 0
			}
			return math.Abs(math.Log(float64(sizes[c.id].lines) / float64(wanted[(2*i+1)*len(wanted)/(2*count)])))
		}
		c := slices.MinFunc(pool, func(a, b *commit) int {
			return cmp.Or(cmp.Compare(p.outside(a), p.outside(b)), cmp.Compare(unlike(a), unlike(b)))
		})
		pool = slices.DeleteFunc(pool, func(other *commit) bool { return other == c })
		drawn = append(drawn, p.repository.newCase(c, sizes[c.id]))
	}
	slices.SortStableFunc(drawn, func(a, b Case) int { return cmp.Compare(b.Date, a.Date) })
	return drawn, nil
}

// unnamed returns the commits that may be drawn: those of the cases' period as the seed shuffles
// them, and then the nearest others. A commit's turn depends on no other, so new ones change little.
func (p *Plan) unnamed(h *history, o Options) (pool []*commit) {
	type turn struct {
		outside time.Duration
		lot     [sha256.Size]byte
	}
	turns := map[*commit]turn{}
	for _, c := range h.commits {
		if len(c.parents) == 1 && !c.named && !c.landing.named && !c.blames && !c.date.Before(o.Since) {
			pool, turns[c] = append(pool, c), turn{p.outside(c), sha256.Sum256(fmt.Append(nil, o.Seed, c.id))}
		}
	}
	slices.SortFunc(pool, func(a, b *commit) int {
		x, y := turns[a], turns[b]
		return cmp.Or(cmp.Compare(x.outside, y.outside), slices.Compare(x.lot[:], y.lot[:]))
	})
	return pool
}

// outside is how far a commit is from the cases' period.
func (p *Plan) outside(c *commit) time.Duration {
	if len(p.candidates) == 0 {
		return 0
	}
	return max(0, p.candidates[len(p.candidates)-1].cause.date.Sub(c.date), c.date.Sub(p.candidates[0].cause.date))
}

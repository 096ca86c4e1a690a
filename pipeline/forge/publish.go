package forge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/sdk"
)

// maxThreads is how many findings, from the worst down, may get a comment of their own. Low ones get none.
const maxThreads = 50

// errRefused is a forge's no to comments on lines. Their findings go in the summary.
var errRefused = errors.New("the forge refused a comment on a line")

// comment is one that is on the forge.
type comment struct {
	id           int64
	author, body string
	onLine       bool
	// thread is the forge's name for the thread that it starts, if that can be resolved.
	thread   string
	resolved bool
	resolver string

	link string
	// topic is equal for the comments of one thread, and "" for one that is in none.
	topic    string
	authorID int64
	created  time.Time
	edited   bool
}

// draft is a comment to be posted on a line.
type draft struct {
	anchor
	body string
}

// Published says what a call of Publish did.
type Published struct {
	// Posted counts the findings that got a comment, Kept those that had one, and InSummary the rest.
	Posted    int
	Kept      int
	InSummary int
	// Closed counts the comments that were marked as gone or dismissed.
	Closed int
	// Notes say what the forge would not do.
	Notes []string
}

// Publish comments on the lines of new findings, closes the threads of those that are gone, and
// writes the summary. Whatever it returns, it can be called again, and posts nothing twice.
func (c *Client) Publish(ctx context.Context, result *pipeline.Result) (Published, error) {
	if result.Status != pipeline.Complete || result.Scripted {
		return Published{}, fmt.Errorf("%w. %s", ErrNotPublishable, report.Verdict(result))
	}
	p := &publisher{Client: c, result: result, head: result.Change.HeadCommit, diff: map[string]sdk.File{}}
	if err := p.publish(ctx); err != nil {
		return p.done, fmt.Errorf("cannot publish on %s: %w", c.ref, readOnly(err))
	}
	return p.done, nil
}

type publisher struct {
	*Client
	result *pipeline.Result
	// head is the commit that was reviewed, and me the login of the token's user.
	head, me string
	// now is the request as it was last read.
	now  Request
	diff map[string]sdk.File
	// threads holds all of ours, and own the index of each finding's, by its id.
	threads []posted
	own     map[string]int
	done    Published
}

func (p *publisher) publish(ctx context.Context) (err error) {
	if p.me, err = p.Client.me(ctx); err != nil {
		return err
	}
	s, err := p.summary(ctx)
	if err != nil {
		return err
	}
	p.result = s.spare(p.result)
	files, err := p.service.diff(ctx)
	if err != nil {
		return err
	}
	for _, file := range files {
		p.diff[file.Path] = file
	}
	if err := p.comment(ctx); err != nil {
		return err
	}
	if err := p.persist(ctx, func() error { return p.summarize(ctx) }); err != nil {
		return err
	}
	return p.tidy(ctx)
}

// checkHead is needed because a forge takes comments on a commit that was pushed away.
func (p *publisher) checkHead(ctx context.Context) (err error) {
	if p.now, err = p.read(ctx); err != nil {
		return err
	}
	return p.moved(p.now, p.head)
}

// look reads our threads and gives each finding its own.
func (p *publisher) look(ctx context.Context) error {
	comments, err := p.service.threads(ctx, p.me)
	if err != nil {
		return err
	}
	p.threads, p.own = p.ours(comments, findingKind, p.me), map[string]int{}
	taken := map[int]bool{}
	// Equal ids pair first, so that a finding cannot take the thread of one that reads like it.
	sameID := func(a, b pipeline.Finding) bool { return a.ID == b.ID }
	for _, same := range []func(a, b pipeline.Finding) bool{sameID, pipeline.Finding.Same} {
		for _, f := range p.result.Findings {
			for i, t := range p.threads {
				if _, has := p.own[f.ID]; !has && !taken[i] && same(f, t.marker.finding()) {
					p.own[f.ID], taken[i] = i, true
				}
			}
		}
	}
	return nil
}

func (p *publisher) drafts() (drafts []draft) {
	for _, f := range p.result.Findings[:min(len(p.result.Findings), maxThreads)] {
		_, has := p.own[f.ID]
		if a, ok := anchorOf(f, p.diff); ok && !has && f.Severity != sdk.Low {
			tag := ""
			if a.whole {
				tag = p.service.suggestion(a)
			}
			drafts = append(drafts, draft{a, p.markerOf(f).over(report.Comment(f, tag))})
		}
	}
	return drafts
}

func (p *publisher) comment(ctx context.Context) error {
	kept := -1
	err := p.persist(ctx, func() error {
		if err := p.look(ctx); err != nil {
			return err
		}
		if kept < 0 {
			kept = len(p.own)
		}
		drafts := p.drafts()
		if len(drafts) == 0 {
			return nil
		}
		if err := p.checkHead(ctx); err != nil {
			return err
		}
		if err := p.service.addThreads(ctx, p.head, p.me, drafts); errors.Is(err, errRefused) {
			p.done.Notes = append(p.done.Notes, err.Error())
		} else if err != nil {
			return err
		}
		// Even a refusal can leave comments behind, so the summary goes by what is there.
		return p.look(ctx)
	})
	if err == nil {
		p.done.Kept, p.done.Posted, p.done.InSummary = kept, max(len(p.own)-kept, 0), len(p.result.Findings)-len(p.own)
	}
	return err
}

func (p *publisher) summarize(ctx context.Context) error {
	moved := p.checkHead(ctx)
	if moved != nil && (!errors.Is(moved, ErrMoved) || len(p.own) == 0) {
		return moved
	}
	s, err := p.summary(ctx)
	if err != nil {
		return err
	} else if moved != nil {
		// People have seen the threads, so only a recheck may close them.
		s.turnTo(p.now, p.api.Now())
		s.keep(p.result)
		return cmp.Or(p.save(ctx, s), moved)
	}
	commented := map[string]bool{}
	for id := range p.own {
		commented[id] = true
	}
	p.result = s.spare(p.result)
	s.marker.Commit, s.marker.Target, s.marker.Closed = p.head, p.now.Target, false
	s.see(p.head, p.now.Target, p.api.Now())
	s.add(p.result)
	s.FailOn = p.failOn
	s.report = report.SummaryWithin(p.result, commented, maxBody-spareBody-len(s.top()))
	return p.save(ctx, s)
}

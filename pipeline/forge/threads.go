package forge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
)

// tidy closes the threads of findings that are gone, and opens again those that we closed and whose
// finding is back. It leaves alone what a person resolved.
func (p *publisher) tidy(ctx context.Context) error {
	for _, t := range p.threads {
		stands := slices.ContainsFunc(p.result.Findings, t.marker.finding().Same)
		var err error
		switch why := p.whyClosed(t.marker); {
		case stands && t.marker.Closed && (!t.resolved || t.resolver == p.me):
			_, text, _ := strings.Cut(t.text, "\n")
			err = p.setClosed(ctx, t, false, strings.TrimLeft(text, "\r\n"), &p.done)
		case !stands && !t.marker.Closed && !t.resolved && why != "":
			text := fmt.Sprintf("**%s as of commit %.12s.**\n\n%s", why, p.head, t.text)
			if err = p.setClosed(ctx, t, true, text, &p.done); err == nil {
				p.done.Closed++
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// whyClosed returns "" unless this review shows that a finding which it does not report is settled.
func (p *publisher) whyClosed(m marker) string {
	if at := slices.IndexFunc(p.result.Dropped, m.finding().Same); at >= 0 {
		if p.result.Dropped[at].Dismissed {
			return "Dismissed"
		}
		return "" // It was seen again, if with less confidence.
	}
	at := slices.IndexFunc(p.result.Files, func(f pipeline.File) bool { return f.Path == m.Path })
	if at < 0 {
		at = slices.IndexFunc(p.result.Files, func(f pipeline.File) bool { return f.OldPath == m.Path })
	}
	_, changed := p.diff[m.Path]
	read := at >= 0 && (p.result.Files[at].State == pipeline.Reviewed || p.result.Files[at].State == pipeline.Reused)
	if read || at < 0 && !changed {
		return "No longer found"
	}
	return ""
}

// closeThread closes that of one finding, with a line that says why.
func (c *Client) closeThread(ctx context.Context, id, why string) error {
	me, err := c.me(ctx)
	if err != nil {
		return err
	}
	threads, err := c.service.threads(ctx, me)
	for _, t := range c.ours(threads, findingKind, me) {
		if t.marker.ID == id && !t.marker.Closed && err == nil {
			err = c.setClosed(ctx, t, true, why+"\n\n"+t.text, &Published{})
		}
	}
	return err
}

func (c *Client) setClosed(ctx context.Context, t posted, closed bool, text string, done *Published) error {
	if t.resolved != closed {
		err := c.persist(ctx, func() error { return c.service.resolve(ctx, t.comment, closed) })
		if errors.Is(err, errors.ErrUnsupported) {
			const note = "threads cannot be resolved with this forge or token, so their comments say what is gone"
			if !slices.Contains(done.Notes, note) {
				done.Notes = append(done.Notes, note)
			}
		} else if err != nil {
			return err
		}
	}
	t.marker.Closed = closed
	return c.service.edit(ctx, t.comment, t.marker.over(text))
}

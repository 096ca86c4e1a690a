package forge

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/internal/redact"
	"github.com/empanel-dev/empanel/pipeline/report"
)

const maxAnswer = 12_000

// Answer replies to an order, unless it has an answer already. The text stays text.
func (c *Client) Answer(ctx context.Context, o Order, text string) error {
	text = report.Inert(redact.Clip(pipeline.Mask(text), maxAnswer))
	if err := c.answer(ctx, marker{ID: o.Comment}, text); err != nil {
		return fmt.Errorf("cannot answer a command on %s: %w", c.ref, readOnly(err))
	}
	return nil
}

// answer replies to the comment that the marker names, if that is still there.
func (c *Client) answer(ctx context.Context, m marker, markdown string) error {
	m.Kind, m.Pipeline = answerKind, c.pipeline
	return c.persist(ctx, func() error {
		me, err := c.me(ctx)
		if err != nil {
			return err
		}
		talk, err := c.service.talk(ctx)
		i := slices.IndexFunc(talk, func(given comment) bool { return given.key() == m.ID })
		done := slices.ContainsFunc(c.ours(talk, answerKind, me), func(a posted) bool { return a.marker.ID == m.ID })
		if err != nil || i < 0 || done {
			return err
		}
		asked, _, _ := strings.Cut(strings.TrimSpace(pipeline.Mask(talk[i].body)), "\n")
		quote := fmt.Sprintf("> %s: %s\n\n", inline("@"+talk[i].author),
			inline(redact.Clip(strings.TrimSpace(asked), 200)))
		return c.service.reply(ctx, talk[i], m.over(quote+markdown))
	})
}

package forge

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/empanel-dev/empanel/pipeline/forge/internal/rest"
)

type gitlabNote struct {
	ID         int64
	Body       string
	Author     gitlabUser
	System     bool
	Created    time.Time `json:"created_at"`
	Updated    time.Time `json:"updated_at"`
	Resolved   bool
	ResolvedBy gitlabUser `json:"resolved_by"`
}

// discussions returns the first comment of each, or with replies all of them.
func (g gitlab) discussions(ctx context.Context, replies bool) (notes []comment, err error) {
	found, err := rest.List[struct {
		ID    string
		Alone bool `json:"individual_note"`
		Notes []gitlabNote
	}](ctx, g.api, g.path("/discussions"))
	for _, d := range found {
		for i, n := range d.Notes {
			c := comment{id: n.ID, author: n.Author.Username, authorID: n.Author.ID, body: n.Body, created: n.Created,
				thread: d.ID, resolved: n.Resolved, resolver: n.ResolvedBy.Username}
			// Resolving a thread updates its comments too, and cannot be told from an edit.
			if c.edited = n.Updated.Sub(n.Created) > time.Second; !d.Alone {
				c.topic = d.ID
			}
			if !n.System && (i == 0 || replies) {
				notes = append(notes, c)
			}
		}
	}
	return notes, err
}

// notes and threads are the same list, whether on a line or not. Their markers tell them apart.
func (g gitlab) notes(ctx context.Context) ([]comment, error) { return g.discussions(ctx, false) }

func (g gitlab) threads(ctx context.Context, _ string) ([]comment, error) { return g.notes(ctx) }

func (g gitlab) talk(ctx context.Context) ([]comment, error) { return g.discussions(ctx, true) }

func (g gitlab) addNote(ctx context.Context, body string) (comment, error) {
	var added gitlabNote
	err := g.write(ctx, http.MethodPost, g.path("/notes"), object{"body": body}, &added)
	return comment{id: added.ID, body: body}, err
}

// reply starts no thread, since one that is unresolved can block a merge.
func (g gitlab) reply(ctx context.Context, to comment, body string) error {
	path := "/notes"
	if to.topic != "" {
		path = "/discussions/" + url.PathEscape(to.topic) + path
	}
	return g.write(ctx, http.MethodPost, g.path(path), object{"body": body}, nil)
}

// addThreads makes no drafts, because publishing them would publish a person's drafts too.
func (g gitlab) addThreads(ctx context.Context, head, _ string, drafts []draft) error {
	r, err := g.get(ctx)
	if err != nil {
		return err
	} else if r.Diff.Head != head {
		return ErrMoved
	}
	var refused error
	for _, d := range drafts {
		position := object{"position_type": "text", "base_sha": r.Diff.Base, "start_sha": r.Diff.Start,
			"head_sha": head, "old_path": d.oldPath, "new_path": d.path}
		if d.first.Old > 0 {
			position["old_line"] = d.first.Old
		}
		if d.first.New > 0 {
			position["new_line"] = d.first.New
		}
		err := g.write(ctx, http.MethodPost, g.path("/discussions"), object{"body": d.body, "position": position}, nil)
		if rest.Refused(err, http.StatusBadRequest, http.StatusUnprocessableEntity) {
			refused = fmt.Errorf("%w: %w", errRefused, err)
		} else if err != nil {
			return err
		}
	}
	return refused
}

func (g gitlab) edit(ctx context.Context, c comment, body string) error {
	return g.write(ctx, http.MethodPut, g.path(fmt.Sprint("/notes/", c.id)), object{"body": body}, nil)
}

func (g gitlab) resolve(ctx context.Context, c comment, resolved bool) error {
	path := g.path("/discussions/" + url.PathEscape(c.thread))
	err := g.write(ctx, http.MethodPut, path, object{"resolved": resolved}, nil)
	if rest.Refused(err, http.StatusForbidden) {
		return errors.ErrUnsupported
	}
	return err
}

func (gitlab) suggestion(a anchor) string {
	if below := a.last.New - a.first.New; below <= 100 {
		return fmt.Sprint("suggestion:-0+", below)
	}
	return ""
}

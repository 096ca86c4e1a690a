package forge

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/empanel-dev/empanel/pipeline/forge/internal/rest"
)

// hub is the part of GitHub's API that Gitea has too.
type hub struct {
	api *rest.Client
	ref Ref
}

type object = map[string]any

type hubUser struct{ Login string }

type hubComment struct {
	ID      int64
	Body    string
	User    hubUser
	ReplyTo int64 `json:"in_reply_to_id"`
	// Resolver is Gitea's.
	Resolver *hubUser
}

func (h hub) path(format string, args ...any) string {
	return "/repos/" + h.ref.Repo + fmt.Sprintf(format, args...)
}

func (h hub) pull(suffix string) string { return h.path("/pulls/%d%s", h.ref.Number, suffix) }

func (h hub) read(ctx context.Context) (Request, error) {
	var pull struct {
		Title, Body, State string
		Draft, Merged      bool
		User               hubUser
		MergeBase          string `json:"merge_base"`
		Base, Head         struct {
			SHA, Ref string
			Repo     struct{ ID int64 } // A fork that was deleted has none.
		}
	}
	err := h.api.Do(ctx, http.MethodGet, h.pull(""), nil, &pull)
	if pull.Merged && pull.MergeBase != "" {
		pull.Base.SHA = pull.MergeBase // Gitea gives the branch's tip, which now holds the head.
	}
	return Request{
		Title: pull.Title, Description: pull.Body, Author: pull.User.Login, Open: pull.State == "open", Draft: pull.Draft,
		Fork: pull.Head.Repo != pull.Base.Repo, Target: pull.Base.Ref, Base: pull.Base.SHA, Head: pull.Head.SHA,
	}, err
}

func (h hub) user(ctx context.Context) (string, error) {
	var user hubUser
	err := h.api.Do(ctx, http.MethodGet, "/user", nil, &user)
	if err == nil && user.Login == "" {
		err = errors.New("the forge does not say whose the token is")
	}
	return user.Login, err
}

func (h hub) notes(ctx context.Context) (notes []comment, err error) {
	found, err := rest.List[hubComment](ctx, h.api, h.path("/issues/%d/comments", h.ref.Number))
	for _, c := range found {
		notes = append(notes, comment{id: c.ID, author: c.User.Login, body: c.Body})
	}
	return notes, err
}

func (h hub) addNote(ctx context.Context, body string) error {
	return h.api.Do(ctx, http.MethodPost, h.path("/issues/%d/comments", h.ref.Number), object{"body": body}, nil)
}

// addReview only ever comments: a request's author may do no more, and a review is no approval.
func (h hub) addReview(ctx context.Context, head string, comments []object) error {
	body := fmt.Sprintf("New findings of empanel in commit %.12s. Its summary comment lists them all.", head)
	err := h.api.Do(ctx, http.MethodPost, h.pull("/reviews"), object{"commit_id": head, "event": "COMMENT", "body": body, "comments": comments}, nil)
	if rest.Refused(err, http.StatusUnprocessableEntity) {
		return fmt.Errorf("%w: %w", errRefused, err)
	}
	return err
}

func (h hub) edit(ctx context.Context, c comment, body string) error {
	return h.api.Do(ctx, http.MethodPatch, h.path("/issues/comments/%d", c.id), object{"body": body}, nil)
}

func (h hub) status(ctx context.Context, commit, name, state, description string) error {
	return h.api.Do(ctx, http.MethodPost, h.path("/statuses/%s", commit), object{"state": state, "context": name, "description": description}, nil)
}

package forge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline/forge/internal/rest"
)

// hub is the part of GitHub's API that Gitea has too.
type hub struct {
	api *rest.Client
	ref Ref
}

type object = map[string]any

type hubUser struct {
	ID    int64
	Login string
}

type hubComment struct {
	ID      int64
	Body    string
	User    hubUser
	URL     string    `json:"html_url"`
	Created time.Time `json:"created_at"`
	Updated time.Time `json:"updated_at"`
	ReplyTo int64     `json:"in_reply_to_id"`
	// These are Gitea's.
	Resolver *hubUser
	Path     string
	New      int `json:"position"`
	Old      int `json:"original_position"`
}

func (c hubComment) comment() comment {
	return comment{id: c.ID, author: c.User.Login, body: c.Body, link: c.URL, created: c.Created,
		edited: c.Updated.Sub(c.Created) > time.Second}
}

func (h hub) path(format string, args ...any) string {
	return "/repos/" + h.ref.Repo + fmt.Sprintf(format, args...)
}

func (h hub) pull(suffix string) string { return h.path("/pulls/%d%s", h.ref.Number, suffix) }

type hubRequest struct {
	Number             int
	Title, Body, State string
	Draft, Merged      bool
	User               hubUser
	URL                string    `json:"html_url"`
	MergeBase          string    `json:"merge_base"`
	Updated            time.Time `json:"updated_at"`
	MergedAt           time.Time `json:"merged_at"` // GitHub's lists have only this.
	Base, Head         struct {
		SHA, Ref, Label string
		// A fork that was deleted has none.
		Repo struct {
			ID   int64
			Name string `json:"full_name"`
		}
	}
}

func (pull hubRequest) request() Request {
	if pull.Merged && pull.MergeBase != "" {
		pull.Base.SHA = pull.MergeBase // Gitea gives the branch's tip, which now holds the head.
	}
	fork := pull.Head.Repo.ID != pull.Base.Repo.ID
	if pull.Head.Ref == fmt.Sprintf("refs/pull/%d/head", pull.Number) {
		// Gitea keeps the name of a deleted branch only there. A request with no name at all was pushed to
		// refs/for/ (AGit), which any reader may do.
		pull.Head.Ref, fork = pull.Head.Label, fork || pull.Head.Label == ""
	}
	return Request{
		Title: pull.Title, Description: pull.Body, Author: pull.User.Login, Open: pull.State == "open",
		Draft: pull.Draft, Fork: fork, Branch: pull.Head.Ref, Target: pull.Base.Ref, Base: pull.Base.SHA,
		Head: pull.Head.SHA, Number: pull.Number, Repo: pull.Base.Repo.Name, URL: pull.URL, Updated: pull.Updated,
		Merged: pull.Merged || !pull.MergedAt.IsZero(),
	}
}

func (h hub) read(ctx context.Context) (Request, error) {
	pull := hubRequest{Number: h.ref.Number}
	err := h.api.Do(ctx, http.MethodGet, h.pull(""), nil, &pull)
	return pull.request(), err
}

func (h hub) tip(ctx context.Context, branch string) (string, error) {
	var found struct{ Commit struct{ SHA string } }
	path := strings.ReplaceAll(url.PathEscape(branch), "%2F", "/")
	err := h.api.Do(ctx, http.MethodGet, h.path("/branches/%s", path), nil, &found)
	return found.Commit.SHA, err
}

// list takes the query by which the forge puts the latest update first.
func (h hub) list(ctx context.Context, latestFirst string, since time.Time, all bool) (requests []Request, err error) {
	query := "state=open"
	if all {
		query = "state=all"
	}
	if !since.IsZero() { // Otherwise the order must be one that no update changes between two pages.
		query += "&" + latestFirst
	}
	found, err := rest.ListWhile(ctx, h.api, h.path("/pulls?%s", query), func(pull hubRequest) bool {
		return !pull.Updated.Before(since)
	})
	for _, pull := range found {
		if r := pull.request(); all || r.Open {
			requests = append(requests, r)
		}
	}
	return requests, err
}

type hubRepo struct {
	Name     string `json:"full_name"`
	Archived bool
	// Issues is GitHub's count, which takes in requests, and Pulls is Gitea's.
	Issues int `json:"open_issues_count"`
	Pulls  int `json:"open_pr_counter"`
}

func repoNames(repos []hubRepo, busy bool) (names []string) {
	for _, r := range repos {
		if !busy || !r.Archived && r.Issues+r.Pulls > 0 {
			names = append(names, r.Name)
		}
	}
	return names
}

func (h hub) repos(ctx context.Context, busy bool) ([]string, error) {
	found, err := rest.List[hubRepo](ctx, h.api, "/user/repos")
	return repoNames(found, busy), err
}

func (h hub) canWrite(ctx context.Context, by comment) (bool, error) {
	var found struct{ Permission string }
	err := h.api.Do(ctx, http.MethodGet, h.path("/collaborators/%s/permission", url.PathEscape(by.author)), nil, &found)
	if rest.Refused(err, http.StatusNotFound) {
		return false, nil
	}
	return writes(found.Permission), err
}

func writes(permission string) bool {
	return slices.Contains([]string{"write", "admin", "owner"}, permission)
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
		notes = append(notes, c.comment())
	}
	return notes, err
}

func (h hub) addNote(ctx context.Context, body string) (comment, error) {
	var added hubComment
	err := h.api.Do(ctx, http.MethodPost, h.path("/issues/%d/comments", h.ref.Number), object{"body": body}, &added)
	return added.comment(), err
}

func (h hub) reply(ctx context.Context, _ comment, body string) error {
	_, err := h.addNote(ctx, body)
	return err
}

const reviewStart = "New findings of empanel in commit "

// addReview only ever comments: a request's author may do no more, and a review is no approval.
func (h hub) addReview(ctx context.Context, head string, comments []object) error {
	body := fmt.Sprintf(reviewStart+"%.12s. Its summary comment lists them all.", head)
	review := object{"commit_id": head, "event": "COMMENT", "body": body, "comments": comments}
	err := h.api.Do(ctx, http.MethodPost, h.pull("/reviews"), review, nil)
	if rest.Refused(err, http.StatusUnprocessableEntity) {
		return fmt.Errorf("%w: %w", errRefused, err)
	}
	return err
}

func (h hub) edit(ctx context.Context, c comment, body string) error {
	return h.api.Do(ctx, http.MethodPatch, h.path("/issues/comments/%d", c.id), object{"body": body}, nil)
}

func (h hub) status(ctx context.Context, commit string, s status) error {
	body := object{"state": s.state, "context": s.name, "description": s.text}
	if s.link != "" {
		body["target_url"] = s.link
	}
	return h.api.Do(ctx, http.MethodPost, h.path("/statuses/%s", url.PathEscape(commit)), body, nil)
}

func (h hub) statuses(ctx context.Context, commit string) (all []status, err error) {
	found, err := rest.List[struct {
		ID                   int64
		Context, Description string
		// State is GitHub's word, and Status is Gitea's.
		State, Status string
		Link          string    `json:"target_url"`
		At            time.Time `json:"created_at"`
		Creator       hubUser
	}](ctx, h.api, h.path("/commits/%s/statuses", url.PathEscape(commit)))
	for _, s := range found {
		state := cmp.Or(s.State, s.Status)
		all = append(all, status{state, s.Description, s.Link, s.ID, s.Context, s.Creator.Login, s.At, false})
	}
	return all, err
}

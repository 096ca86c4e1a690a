package forge

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/forge/internal/rest"
)

// hub is the part of GitHub's API that Gitea has too. This file also has the CI and the webhooks that they share.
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
		Title: pull.Title, Description: pull.Body, Author: pull.User.Login, Open: pull.State == "open",
		Draft: pull.Draft, Fork: pull.Head.Repo != pull.Base.Repo,
		Target: pull.Base.Ref, Base: pull.Base.SHA, Head: pull.Head.SHA,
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

func (h hub) status(ctx context.Context, commit, name, state, description string) error {
	status := object{"state": state, "context": name, "description": description}
	return h.api.Do(ctx, http.MethodPost, h.path("/statuses/%s", url.PathEscape(commit)), status, nil)
}

func actionsJob(env environment, variables ...string) (job, bool) {
	site, api := cmp.Or(env("GITHUB_SERVER_URL"), "github.com"), strings.TrimRight(env("GITHUB_API_URL"), "/")
	j := job{site: site, api: api, variables: variables, repo: env("GITHUB_REPOSITORY")}
	return j, j.repo != ""
}

var pullRef = regexp.MustCompile(`^refs/pull/(\d+)/`)

func actionsNumber(env environment) (int, error) {
	if match := pullRef.FindStringSubmatch(env("GITHUB_REF")); match != nil {
		return strconv.Atoi(match[1])
	} else if env("GITHUB_EVENT_PATH") == "" {
		return 0, nil
	}
	var event struct {
		Pull struct{ Number int } `json:"pull_request"`
	}
	data, err := os.ReadFile(env("GITHUB_EVENT_PATH"))
	if err = cmp.Or(err, json.Unmarshal(data, &event)); err != nil {
		return 0, fmt.Errorf("cannot read GITHUB_EVENT_PATH: %w; name the request with --pr", err)
	}
	return event.Pull.Number, nil
}

func hubSignature(header http.Header, body []byte, secret string) (got, want string) {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	return header.Get("X-Hub-Signature-256"), fmt.Sprintf("sha256=%x", mac.Sum(nil))
}

// hubWebhook makes the reader for a forge on which isDraft says whether a title marks a draft.
func hubWebhook(isDraft func(title string) bool) func(http.Header, []byte) (Webhook, bool, error) {
	return func(header http.Header, body []byte) (Webhook, bool, error) {
		if header.Get("X-GitHub-Event") != "pull_request" {
			return Webhook{}, false, nil
		}
		var event struct {
			Action     string
			Number     int
			Repository struct {
				Name string `json:"full_name"`
			}
			Pull struct {
				Title string
				Head  struct{ SHA string }
			} `json:"pull_request"`
			Changes struct {
				Title *struct{ From string }
				// Base is GitHub's word for the target branch, and Ref is Gitea's.
				Base, Ref *struct{}
			}
		}
		err := json.Unmarshal(body, &event)
		w := Webhook{Repo: event.Repository.Name, Number: event.Number, Head: event.Pull.Head.SHA}
		if changes := event.Changes; event.Action == "edited" {
			w.Retargeted = changes.Base != nil || changes.Ref != nil
			redrafted := changes.Title != nil && isDraft(changes.Title.From) != isDraft(event.Pull.Title)
			return w, w.Retargeted || redrafted, err
		}
		return w, slices.Contains([]string{
			"opened", "reopened", "synchronize", "synchronized", "ready_for_review", "converted_to_draft", "closed",
		}, event.Action), err
	}
}

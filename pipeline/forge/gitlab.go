package forge

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline/forge/internal/rest"
	"github.com/empanel-dev/empanel/sdk"
)

// GitLab is gitlab.com or a self-managed one.
const GitLab Kind = "gitlab"

var gitlabSoftware = &software{
	kind: GitLab, nested: true,
	service: func(api *rest.Client, ref Ref) service { return gitlab{api, ref} },
	api:     func(site address) string { return site.String() + "/api/v4" },
	site:    trimAPI, probe: "/version", page: regexp.MustCompile(`^()(.+)/-/merge_requests/(\d+)(/|$)`),
	hosted: "gitlab.com", aliases: []string{"altssh.gitlab.com"}, hostedTokens: gitlabTokens,
	hostVariable: "GITLAB_HOST", hostTokens: gitlabTokens,
	login: func(_ context.Context, at home, _ bool) (token, advice string) {
		return "", "set GITLAB_TOKEN to a token with the api scope (CI_JOB_TOKEN cannot post), " +
			"and outside GitLab CI set GITLAB_HOST=" + at.site.String()
	},
	job: func(env environment) (job, bool) {
		api, source := strings.TrimRight(env("CI_API_V4_URL"), "/"), env("CI_PROJECT_PATH")
		site, repo := strings.TrimSuffix(api, "/api/v4"), cmp.Or(env("CI_MERGE_REQUEST_PROJECT_PATH"), source)
		return job{site: site, variables: gitlabTokens, repo: repo, source: source}, api != ""
	},
	number: func(env environment) (int, error) {
		number, _ := strconv.Atoi(env("CI_MERGE_REQUEST_IID"))
		return number, nil
	},
	signature: func(header http.Header, _ []byte, secret string) (got, want string) {
		return header.Get("X-Gitlab-Token"), secret
	},
	webhook: gitlabWebhook,
}

var gitlabTokens = []string{"GITLAB_TOKEN"}

func gitlabWebhook(header http.Header, body []byte) (Webhook, bool, error) {
	if header.Get("X-Gitlab-Event") != "Merge Request Hook" {
		return Webhook{}, false, nil
	}
	var event struct {
		Project struct {
			Path string `json:"path_with_namespace"`
		}
		Request struct {
			IID            int
			Action, OldRev string
			Last           struct{ ID string } `json:"last_commit"`
		} `json:"object_attributes"`
		Changes struct {
			Draft  *struct{}
			Target *struct{} `json:"target_branch"`
		}
	}
	err := json.Unmarshal(body, &event)
	request := event.Request
	w := Webhook{Repo: event.Project.Path, Number: request.IID, Head: request.Last.ID}
	if request.Action == "update" {
		w.Retargeted = event.Changes.Target != nil
		return w, w.Retargeted || request.OldRev != "" || event.Changes.Draft != nil, err
	}
	return w, slices.Contains([]string{"open", "reopen", "close", "merge"}, request.Action), err
}

type gitlab struct {
	api *rest.Client
	ref Ref
}

type gitlabUser struct{ Username string }

type gitlabRequest struct {
	Title, Description, State, SHA string
	Draft                          bool
	Branch                         string `json:"target_branch"`
	Author                         gitlabUser
	Source                         int64 `json:"source_project_id"`
	Target                         int64 `json:"target_project_id"`
	Diff                           struct {
		Base  string `json:"base_sha"`
		Start string `json:"start_sha"`
		Head  string `json:"head_sha"`
	} `json:"diff_refs"`
}

func (g gitlab) project() string { return "/projects/" + url.PathEscape(g.ref.Repo) }

func (g gitlab) path(suffix string) string {
	return fmt.Sprintf("%s/merge_requests/%d%s", g.project(), g.ref.Number, suffix)
}

// get waits for the diff, which GitLab works out some time after a push.
func (g gitlab) get(ctx context.Context) (r gitlabRequest, err error) {
	for try := range 5 {
		if err = g.api.Do(ctx, http.MethodGet, g.path(""), nil, &r); err != nil || r.Diff.Head == r.SHA {
			return r, err
		}
		if err = g.api.Sleep(ctx, time.Second<<try); err != nil {
			return r, err
		}
	}
	return r, errors.New("GitLab has no diff for the newest commit yet; try again")
}

func (g gitlab) read(ctx context.Context) (Request, error) {
	r, err := g.get(ctx)
	return Request{
		Title: r.Title, Description: r.Description, Author: r.Author.Username, Open: r.State == "opened",
		Draft: r.Draft, Fork: r.Source != r.Target, Target: r.Branch, Base: r.Diff.Start, Head: r.SHA,
	}, err
}

func (g gitlab) user(ctx context.Context) (string, error) {
	var user gitlabUser
	err := g.api.Do(ctx, http.MethodGet, "/user", nil, &user)
	return user.Username, err
}

func (g gitlab) diff(ctx context.Context) (files []sdk.File, err error) {
	found, err := rest.List[struct {
		Old  string `json:"old_path"`
		New  string `json:"new_path"`
		Diff string
	}](ctx, g.api, g.path("/diffs"))
	for _, f := range found {
		files = append(files, sdk.File{Path: f.New, OldPath: f.Old, Diff: f.Diff})
	}
	return files, err
}

// notes returns the first comment of every discussion, on a line or not. Their markers tell them apart.
func (g gitlab) notes(ctx context.Context) (notes []comment, err error) {
	found, err := rest.List[struct {
		ID    string
		Notes []struct {
			ID         int64
			Body       string
			Author     gitlabUser
			Resolved   bool
			ResolvedBy gitlabUser `json:"resolved_by"`
		}
	}](ctx, g.api, g.path("/discussions"))
	for _, d := range found {
		if len(d.Notes) > 0 {
			n := d.Notes[0]
			notes = append(notes, comment{id: n.ID, author: n.Author.Username, body: n.Body,
				thread: d.ID, resolved: n.Resolved, resolver: n.ResolvedBy.Username})
		}
	}
	return notes, err
}

func (g gitlab) threads(ctx context.Context, _ string) ([]comment, error) { return g.notes(ctx) }

func (g gitlab) addNote(ctx context.Context, body string) error {
	return g.api.Do(ctx, http.MethodPost, g.path("/notes"), object{"body": body}, nil)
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
		err := g.api.Do(ctx, http.MethodPost, g.path("/discussions"), object{"body": d.body, "position": position}, nil)
		if rest.Refused(err, http.StatusBadRequest, http.StatusUnprocessableEntity) {
			refused = fmt.Errorf("%w: %w", errRefused, err)
		} else if err != nil {
			return err
		}
	}
	return refused
}

func (g gitlab) edit(ctx context.Context, c comment, body string) error {
	return g.api.Do(ctx, http.MethodPut, g.path(fmt.Sprint("/notes/", c.id)), object{"body": body}, nil)
}

func (g gitlab) resolve(ctx context.Context, c comment, resolved bool) error {
	path := g.path("/discussions/" + url.PathEscape(c.thread))
	err := g.api.Do(ctx, http.MethodPut, path, object{"resolved": resolved}, nil)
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

func (g gitlab) status(ctx context.Context, commit, name, state, description string) error {
	if state == failure {
		state = "failed"
	}
	status := object{"state": state, "name": name, "description": description}
	err := g.api.Do(ctx, http.MethodPost, g.project()+"/statuses/"+url.PathEscape(commit), status, nil)
	if state == pending && rest.Refused(err, http.StatusBadRequest) &&
		strings.Contains(err.Error(), "Cannot transition status") {
		return nil // It is pending already.
	}
	return err
}

package forge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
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
	requestPath: "/-/merge_requests/", noteAnchor: "#note_",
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

type gitlab struct {
	api *rest.Client
	ref Ref
}

type gitlabUser struct {
	ID       int64
	Username string
}

type gitlabRequest struct {
	Title, Description, State, SHA string
	Draft                          bool
	SourceBranch                   string `json:"source_branch"`
	TargetBranch                   string `json:"target_branch"`
	Author                         gitlabUser
	Source                         int64 `json:"source_project_id"`
	Target                         int64 `json:"target_project_id"`
	Diff                           struct {
		Base  string `json:"base_sha"`
		Start string `json:"start_sha"`
		Head  string `json:"head_sha"`
	} `json:"diff_refs"`
	IID        int
	URL        string    `json:"web_url"`
	Updated    time.Time `json:"updated_at"`
	References struct{ Full string }
	Pipeline   struct {
		ID      int64
		SHA     string
		Project int64 `json:"project_id"`
	} `json:"head_pipeline"`
}

// pipelineOf returns the id of the request's pipeline if a status of the commit can join it, and else 0.
func (r gitlabRequest) pipelineOf(commit string) int64 {
	if r.Pipeline.SHA != commit || cmp.Or(r.Pipeline.Project, r.Target) != r.Target {
		return 0
	}
	return r.Pipeline.ID
}

func (r gitlabRequest) request() Request {
	repo, _, _ := strings.Cut(r.References.Full, "!")
	return Request{
		Title: r.Title, Description: r.Description, Author: r.Author.Username, Open: r.State == "opened",
		Draft: r.Draft, Fork: r.Source != r.Target, Branch: r.SourceBranch, Target: r.TargetBranch,
		Base: r.Diff.Start, Head: r.SHA, Number: r.IID, Repo: repo, URL: r.URL, Updated: r.Updated,
		Merged: r.State == "merged",
	}
}

func (g gitlab) project() string { return "/projects/" + url.PathEscape(g.ref.Repo) }

func (g gitlab) path(suffix string) string {
	return fmt.Sprintf("%s/merge_requests/%d%s", g.project(), g.ref.Number, suffix)
}

// write reaches a project that was renamed by its number, as only a GET may use the old name.
func (g gitlab) write(ctx context.Context, method, path string, in, out any) error {
	err := g.api.Do(ctx, method, path, in, out)
	if !rest.Refused(err, http.StatusMethodNotAllowed, http.StatusMovedPermanently) {
		return err
	}
	var r gitlabRequest
	if err := g.api.Do(ctx, http.MethodGet, g.path(""), nil, &r); err != nil {
		return err
	}
	return g.api.Do(ctx, method, fmt.Sprint("/projects/", r.Target, strings.TrimPrefix(path, g.project())), in, out)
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
	return r.request(), err
}

func (g gitlab) tip(ctx context.Context, branch string) (string, error) {
	var found struct{ Commit struct{ ID string } }
	err := g.api.Do(ctx, http.MethodGet, g.project()+"/repository/branches/"+url.PathEscape(branch), nil, &found)
	return found.Commit.ID, err
}

func (g gitlab) requests(ctx context.Context, since time.Time, all bool) (requests []Request, err error) {
	query := url.Values{"state": {"opened"}}
	if all {
		query.Set("state", "all")
	}
	if !since.IsZero() {
		query.Set("updated_after", since.UTC().Format(time.RFC3339))
	}
	found, err := rest.List[gitlabRequest](ctx, g.api, g.project()+"/merge_requests?"+query.Encode())
	for _, r := range found {
		requests = append(requests, r.request())
	}
	return requests, err
}

func (g gitlab) repos(ctx context.Context, busy bool) (names []string, err error) {
	query := "membership=true&simple=true&with_merge_requests_enabled=true"
	if busy {
		query += "&archived=false"
	}
	found, err := rest.List[struct {
		Path string `json:"path_with_namespace"`
	}](ctx, g.api, "/projects?"+query)
	for _, project := range found {
		names = append(names, project.Path)
	}
	return names, err
}

func (g gitlab) canWrite(ctx context.Context, by comment) (bool, error) {
	const developer = 30
	var member struct {
		Level int `json:"access_level"`
	}
	err := g.api.Do(ctx, http.MethodGet, fmt.Sprint(g.project(), "/members/all/", by.authorID), nil, &member)
	if rest.Refused(err, http.StatusNotFound) {
		return false, nil
	}
	return member.Level >= developer, err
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

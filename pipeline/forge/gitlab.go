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

// status joins the request's own pipeline, which is the one that decides a merge. Left to itself, GitLab would
// choose the commit's newest, and find none for a fork.
func (g gitlab) status(ctx context.Context, commit string, s status) error {
	// A pending status cannot be given another text, and the text of one that is held is its claim.
	if s.state == failure || strings.HasPrefix(s.text, heldBy) {
		s.state = "failed"
	}
	body := object{"state": s.state, "name": s.name, "description": s.text}
	if s.link != "" {
		body["target_url"] = s.link
	}
	var r gitlabRequest
	switch err := g.api.Do(ctx, http.MethodGet, g.path(""), nil, &r); {
	case err != nil && s.state == success:
		return err
	case r.pipelineOf(commit) != 0:
		body["pipeline_id"] = r.Pipeline.ID
	case r.Source != r.Target:
		body["ref"] = fmt.Sprintf("refs/merge-requests/%d/head", g.ref.Number)
	case r.SourceBranch != "":
		body["ref"] = r.SourceBranch
	}
	err := g.write(ctx, http.MethodPost, g.project()+"/statuses/"+url.PathEscape(commit), body, nil)
	if s.state == pending && rest.Refused(err, http.StatusBadRequest) &&
		strings.Contains(err.Error(), "Cannot transition status") {
		return nil // It is pending already.
	}
	return err
}

func (g gitlab) statuses(ctx context.Context, commit string) (all []status, err error) {
	found, err := rest.List[struct {
		ID                        int64
		Name, Status, Description string
		Link                      string    `json:"target_url"`
		At                        time.Time `json:"created_at"`
		Author                    gitlabUser
		Pipeline                  int64 `json:"pipeline_id"`
	}](ctx, g.api, g.project()+"/repository/commits/"+url.PathEscape(commit)+"/statuses?all=true")
	var r gitlabRequest
	if err == nil && len(found) > 0 {
		err = g.api.Do(ctx, http.MethodGet, g.path(""), nil, &r)
	}
	for _, s := range found {
		if s.Status != success && s.Status != pending {
			s.Status = failure
		}
		elsewhere := s.Pipeline != 0 && cmp.Or(r.pipelineOf(commit), s.Pipeline) != s.Pipeline
		all = append(all, status{s.Status, s.Description, s.Link, s.ID, s.Name, s.Author.Username, s.At, elsewhere})
	}
	return all, err
}

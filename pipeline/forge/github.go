package forge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline/forge/internal/rest"
	"github.com/empanel-dev/empanel/sdk"
)

// GitHub is github.com, a tenant of ghe.com or an Enterprise Server.
const GitHub Kind = "github"

var githubSoftware = &software{
	kind:        GitHub,
	service:     func(api *rest.Client, ref Ref) service { return github{hub{api, ref}} },
	requestPath: "/pull/", noteAnchor: "#issuecomment-", hostedPace: time.Second,
	api: func(site address) string {
		if githubHosts(site.host) {
			return "https://api." + site.host
		}
		return site.String() + "/api/v3"
	},
	site: githubSite, probe: "/meta", page: regexp.MustCompile(`^()([^/]+/[^/]+)/pull/(\d+)(/|$)`),
	hosted: "github.com", aliases: []string{"www.github.com", "ssh.github.com"}, hostedTokens: githubTokens,
	hostVariable: "GH_HOST", hostDefault: "github.com", hostedLike: ".ghe.com",
	hostTokens: []string{"GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"}, login: githubLogin,
	job: func(env environment) (job, bool) { return actionsJob(env, githubTokens...) }, number: actionsNumber,
	signature: hubSignature, webhook: hubWebhook(func(string) bool { return false }),
}

var githubTokens = []string{"GH_TOKEN", "GITHUB_TOKEN"}

// githubHosts reports whether GitHub itself runs the site.
func githubHosts(host string) bool {
	return host == "github.com" || strings.HasSuffix(host, ".ghe.com")
}

func githubSite(api string) string {
	if site := trimAPI(api); site != api {
		return site
	}
	return strings.Replace(api, "://api.", "://", 1)
}

func githubLogin(ctx context.Context, at home, ownJob bool) (token, advice string) {
	advice = "set GH_ENTERPRISE_TOKEN and GH_HOST=" + at.site.String() + ", or run `gh auth login`"
	if at.site.host == "github.com" || ownJob {
		advice = "set GITHUB_TOKEN, or run `gh auth login`"
	} else if githubHosts(at.site.host) {
		advice = "set GH_TOKEN and GH_HOST=" + at.site.host + ", or run `gh auth login`"
	}
	if !strings.HasPrefix(at.api, "https://") {
		return "", advice
	}
	gh := exec.CommandContext(ctx, "gh", "auth", "token", "--hostname="+at.site.host)
	// Given one of these, gh would hand it out for any host.
	gh.Env = append(os.Environ(), "GH_TOKEN=", "GITHUB_TOKEN=", "GH_ENTERPRISE_TOKEN=", "GITHUB_ENTERPRISE_TOKEN=")
	if out, err := gh.Output(); err == nil {
		token = strings.TrimSpace(string(out))
	}
	return token, advice
}

type github struct{ hub }

// graphQL returns errors.ErrUnsupported for a query that the token may not make.
func (g github) graphQL(ctx context.Context, query string, variables object, data any) error {
	answer := struct {
		Data   any
		Errors []struct{ Type, Message string }
	}{Data: data}
	address := strings.TrimSuffix(g.ref.API, "/v3") + "/graphql"
	err := g.api.Do(ctx, http.MethodPost, address, object{"query": query, "variables": variables}, &answer)
	switch {
	case rest.Refused(err, http.StatusForbidden, http.StatusNotFound):
		return fmt.Errorf("%w: %w", errors.ErrUnsupported, err)
	case err != nil || len(answer.Errors) == 0:
		return err
	case answer.Errors[0].Type == "FORBIDDEN" || answer.Errors[0].Type == "INSUFFICIENT_SCOPES":
		return fmt.Errorf("%w: %s", errors.ErrUnsupported, answer.Errors[0].Message)
	}
	return fmt.Errorf("GitHub's GraphQL API: %s", answer.Errors[0].Message)
}

// botLogin spells an app's login as the REST API does.
func botLogin(login string) string { return strings.TrimSuffix(login, "[bot]") + "[bot]" }

func (g github) user(ctx context.Context) (string, error) {
	login, err := g.hub.user(ctx)
	if !rest.Refused(err, http.StatusForbidden) {
		return login, err
	}
	// The token of an app or a workflow is no user's.
	var data struct{ Viewer hubUser }
	if err = g.graphQL(ctx, "query { viewer { login } }", nil, &data); errors.Is(err, errors.ErrUnsupported) {
		return botLogin("github-actions"), nil
	}
	return botLogin(data.Viewer.Login), err
}

func (g github) requests(ctx context.Context, since time.Time, all bool) ([]Request, error) {
	return g.list(ctx, "sort=updated&direction=desc", since, all)
}

func (g github) repos(ctx context.Context, busy bool) (names []string, err error) {
	if names, err = g.hub.repos(ctx, busy); !rest.Refused(err, http.StatusForbidden) {
		return names, err
	}
	// The token is an app's. This list alone comes inside an object.
	for page := 1; ; page++ {
		var found struct{ Repositories []hubRepo }
		path := fmt.Sprint("/installation/repositories?per_page=100&page=", page)
		err := g.api.Do(ctx, http.MethodGet, path, nil, &found)
		if names = append(names, repoNames(found.Repositories, busy)...); err != nil || len(found.Repositories) < 100 {
			return names, err
		}
	}
}

func (g github) talk(ctx context.Context) ([]comment, error) {
	talk, err := g.notes(ctx)
	if err != nil {
		return nil, err
	}
	found, err := rest.List[hubComment](ctx, g.api, g.pull("/comments"))
	for _, c := range found {
		onLine := c.comment()
		onLine.onLine, onLine.topic = true, fmt.Sprint(cmp.Or(c.ReplyTo, c.ID))
		talk = append(talk, onLine)
	}
	return talk, err
}

func (g github) reply(ctx context.Context, to comment, body string) error {
	if !to.onLine {
		return g.hub.reply(ctx, to, body)
	}
	return g.api.Do(ctx, http.MethodPost, g.pull("/comments/"+to.topic+"/replies"), object{"body": body}, nil)
}

func (g github) diff(ctx context.Context) (files []sdk.File, err error) {
	found, err := rest.List[struct{ Filename, Patch string }](ctx, g.api, g.pull("/files"))
	for _, f := range found {
		files = append(files, sdk.File{Path: f.Filename, Diff: f.Patch})
	}
	return files, err
}

func (g github) threads(ctx context.Context, me string) (threads []comment, err error) {
	found, err := rest.List[hubComment](ctx, g.api, g.pull("/comments"))
	if err != nil || len(found) == 0 {
		return nil, err
	}
	states, err := g.threadStates(ctx)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return nil, err
	}
	for _, c := range found {
		if c.ReplyTo == 0 {
			t := states[strconv.FormatInt(c.ID, 10)]
			t.id, t.author, t.body, t.onLine = c.ID, c.User.Login, c.Body, true
			if botLogin(t.resolver) == me {
				t.resolver = me
			}
			threads = append(threads, t)
		}
	}
	return threads, nil
}

const threadsQuery = `query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) { reviewThreads(first: 100, after: $after) {
    pageInfo { hasNextPage endCursor }
    nodes { id isResolved resolvedBy { login } comments(first: 1) { nodes { fullDatabaseId } } }
} } } }`

// threadStates gives what only GraphQL knows of each thread, by the id of its first comment.
func (g github) threadStates(ctx context.Context) (map[string]comment, error) {
	owner, name, _ := strings.Cut(g.ref.Repo, "/")
	variables := object{"owner": owner, "name": name, "number": g.ref.Number}
	states := map[string]comment{}
	for range 500 {
		var data struct {
			Repository struct {
				PullRequest struct {
					ReviewThreads struct {
						PageInfo struct {
							HasNextPage bool
							EndCursor   string
						}
						Nodes []struct {
							ID         string
							IsResolved bool
							ResolvedBy hubUser
							Comments   struct {
								Nodes []struct{ FullDatabaseID string }
							}
						}
					}
				}
			}
		}
		if err := g.graphQL(ctx, threadsQuery, variables, &data); err != nil {
			return nil, err
		}
		page := data.Repository.PullRequest.ReviewThreads
		for _, t := range page.Nodes {
			for _, c := range t.Comments.Nodes {
				states[c.FullDatabaseID] = comment{thread: t.ID, resolved: t.IsResolved, resolver: t.ResolvedBy.Login}
			}
		}
		if variables["after"] = page.PageInfo.EndCursor; !page.PageInfo.HasNextPage {
			return states, nil
		}
	}
	return nil, errors.New("the request has more than 500 pages of threads")
}

func (g github) addThreads(ctx context.Context, head, _ string, drafts []draft) error {
	var comments []object
	for _, d := range drafts {
		c := object{"path": d.path, "body": d.body, "line": d.last.New, "side": "RIGHT"}
		if d.last.New == 0 {
			c["line"], c["side"] = d.last.Old, "LEFT"
		} else if d.first != d.last {
			c["start_line"], c["start_side"] = d.first.New, "RIGHT"
		}
		comments = append(comments, c)
	}
	return g.addReview(ctx, head, comments)
}

func (g github) edit(ctx context.Context, c comment, body string) error {
	if !c.onLine {
		return g.hub.edit(ctx, c, body)
	}
	return g.api.Do(ctx, http.MethodPatch, g.path("/pulls/comments/%d", c.id), object{"body": body}, nil)
}

func (g github) resolve(ctx context.Context, c comment, resolved bool) error {
	if c.thread == "" {
		return errors.ErrUnsupported
	}
	name := "resolveReviewThread"
	if !resolved {
		name = "un" + name
	}
	var data map[string]*struct{}
	query := "mutation($id: ID!) { " + name + "(input: {threadId: $id}) { thread { id } } }"
	err := g.graphQL(ctx, query, object{"id": c.thread}, &data)
	if err == nil && data[name] == nil {
		return errors.ErrUnsupported // Some refusals are a null with no error.
	}
	return err
}

func (github) suggestion(anchor) string { return "suggestion" }

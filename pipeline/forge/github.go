package forge

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/forge/internal/rest"
	"github.com/empanel-dev/empanel/sdk"
)

type github struct{ hub }

// graphQL returns errors.ErrUnsupported for a query that the token may not make.
func (g github) graphQL(ctx context.Context, query string, variables object, data any) error {
	answer := struct {
		Data   any
		Errors []struct{ Type, Message string }
	}{Data: data}
	err := g.api.Do(ctx, http.MethodPost, strings.TrimSuffix(g.ref.API, "/v3")+"/graphql", object{"query": query, "variables": variables}, &answer)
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
			for _, first := range t.Comments.Nodes {
				states[first.FullDatabaseID] = comment{thread: t.ID, resolved: t.IsResolved, resolver: t.ResolvedBy.Login}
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
	err := g.graphQL(ctx, "mutation($id: ID!) { "+name+"(input: {threadId: $id}) { thread { id } } }", object{"id": c.thread}, &data)
	if err == nil && data[name] == nil {
		return errors.ErrUnsupported // Some refusals are a null with no error.
	}
	return err
}

func (github) suggestion(anchor) string { return "suggestion" }

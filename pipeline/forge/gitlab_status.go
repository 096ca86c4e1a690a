package forge

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline/forge/internal/rest"
)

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

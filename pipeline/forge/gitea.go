package forge

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/forge/internal/rest"
	"github.com/empanel-dev/empanel/sdk"
)

// Gitea is also Forgejo.
const Gitea Kind = "gitea"

var giteaSoftware = &software{
	kind:    Gitea,
	service: func(api *rest.Client, ref Ref) service { return gitea{hub{api, ref}} },
	api:     func(site address) string { return site.String() + "/api/v1" },
	site:    trimAPI, probe: "/version", page: regexp.MustCompile(`^(.+/)?([^/]+/[^/]+)/pulls/(\d+)(/|$)`),
	hostVariable: "GITEA_HOST", hostTokens: []string{"GITEA_TOKEN"},
	login: func(_ context.Context, at home, _ bool) (token, advice string) {
		return "", "set GITEA_TOKEN, and outside Gitea Actions set GITEA_HOST=" + at.site.String()
	},
	job: func(env environment) (job, bool) {
		j, ok := actionsJob(env, "GITEA_TOKEN", "GITHUB_TOKEN")
		return j, ok && (env("GITEA_ACTIONS")+env("FORGEJO_ACTIONS") != "" || strings.HasSuffix(j.api, "/api/v1"))
	},
	number: actionsNumber,
	// A title marks a draft with these words, unless the operator chose others.
	signature: hubSignature, webhook: hubWebhook(regexp.MustCompile(`(?i)^(WIP:|\[WIP\])`).MatchString),
}

type gitea struct{ hub }

func (g gitea) diff(ctx context.Context) ([]sdk.File, error) {
	var patch string
	err := g.api.Do(ctx, http.MethodGet, g.pull(".diff"), nil, &patch)
	return splitPatch(patch), err
}

// splitPatch leaves out the files that have no hunk.
func splitPatch(patch string) (files []sdk.File) {
	for section := range strings.SplitSeq(patch, "\ndiff --git ") {
		header, hunks, ok := strings.Cut(section, "\n@@")
		if !ok {
			continue
		}
		file := sdk.File{Diff: "@@" + hunks}
		for line := range strings.SplitSeq(header, "\n") {
			mark, name, _ := strings.Cut(strings.TrimSuffix(line, "\t"), " ")
			if (mark == "---" || mark == "+++") && name != "/dev/null" {
				if plain, err := strconv.Unquote(name); err == nil {
					name = plain
				}
				_, file.Path, _ = strings.Cut(name, "/")
			}
		}
		files = append(files, file)
	}
	return files
}

type giteaReview struct {
	ID       int64
	State    string
	User     hubUser
	comments []hubComment
}

// reviews returns the user's own, either those that are pending or those that are not.
func (g gitea) reviews(ctx context.Context, me string, pending bool) ([]giteaReview, error) {
	reviews, err := rest.List[giteaReview](ctx, g.api, g.pull("/reviews"))
	reviews = slices.DeleteFunc(reviews, func(r giteaReview) bool {
		return r.User.Login != me || (r.State == "PENDING") != pending
	})
	for i, r := range reviews {
		path := g.pull(fmt.Sprintf("/reviews/%d/comments", r.ID))
		if err := g.api.Do(ctx, http.MethodGet, path, nil, &reviews[i].comments); err != nil {
			return nil, err
		}
	}
	return reviews, err
}

func (g gitea) threads(ctx context.Context, me string) (threads []comment, err error) {
	reviews, err := g.reviews(ctx, me, false)
	for _, r := range reviews {
		for _, c := range r.comments {
			threads = append(threads, comment{id: c.ID, author: c.User.Login, body: c.Body, onLine: true,
				resolved: c.Resolver != nil})
		}
	}
	return threads, err
}

func (g gitea) addThreads(ctx context.Context, head, me string, drafts []draft) error {
	// Gitea would submit the user's pending review along with ours.
	unsent, err := g.reviews(ctx, me, true)
	if err != nil {
		return err
	}
	for _, r := range unsent {
		if slices.ContainsFunc(r.comments, func(c hubComment) bool { return !strings.HasPrefix(c.Body, markerStart) }) {
			return fmt.Errorf("%w: %s has a pending review; submit or delete it", errRefused, me)
		}
		// It is what is left of a post of ours that broke off.
		if err := g.api.Do(ctx, http.MethodDelete, g.pull(fmt.Sprint("/reviews/", r.ID)), nil, nil); err != nil {
			return err
		}
	}
	var comments []object
	for _, d := range drafts {
		c := object{"path": d.path, "body": d.body, "new_position": d.first.New}
		if d.first.New == 0 {
			c["old_position"] = d.first.Old
		}
		comments = append(comments, c)
	}
	return g.addReview(ctx, head, comments)
}

func (gitea) resolve(context.Context, comment, bool) error { return errors.ErrUnsupported }

func (gitea) suggestion(anchor) string { return "" }

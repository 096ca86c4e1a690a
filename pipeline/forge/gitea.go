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
	"time"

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
	requestPath: "/pulls/", noteAnchor: "#issuecomment-", givesTip: true,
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

// reviews returns those that are pending or those that are not: the user's own, or for "" everyone's.
func (g gitea) reviews(ctx context.Context, by string, pending bool) ([]giteaReview, error) {
	reviews, err := rest.List[giteaReview](ctx, g.api, g.pull("/reviews"))
	reviews = slices.DeleteFunc(reviews, func(r giteaReview) bool {
		return by != "" && r.User.Login != by || (r.State == "PENDING") != pending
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
			t := c.comment()
			// A thread is all the comments on one line.
			t.onLine, t.resolved, t.topic = true, c.Resolver != nil, fmt.Sprint(c.Path, ":", c.Old, ":", c.New)
			threads = append(threads, t)
		}
	}
	return threads, err
}

func (g gitea) talk(ctx context.Context) ([]comment, error) {
	notes, err := g.notes(ctx)
	if err != nil {
		return nil, err
	}
	threads, err := g.threads(ctx, "")
	return append(notes, threads...), err
}

func (g gitea) requests(ctx context.Context, since time.Time, all bool) ([]Request, error) {
	return g.list(ctx, "sort=recentupdate", since, all)
}

// canWrite can ask outright only with an admin's token. Those who can be assigned are the writers, and in an
// organisation also the members of teams that only read.
func (g gitea) canWrite(ctx context.Context, by comment) (bool, error) {
	if may, err := g.hub.canWrite(ctx, by); !rest.Refused(err, http.StatusForbidden) {
		return may, err
	}
	var assignees []hubUser
	err := g.api.Do(ctx, http.MethodGet, g.path("/assignees"), nil, &assignees)
	if err != nil || !slices.ContainsFunc(assignees, func(u hubUser) bool { return u.Login == by.author }) {
		return false, err
	}
	var teams []giteaTeam
	err = g.api.Do(ctx, http.MethodGet, g.path("/teams"), nil, &teams)
	if rest.Refused(err, http.StatusMethodNotAllowed) { // A person owns the repository.
		return true, nil
	} else if slices.ContainsFunc(teams, func(t giteaTeam) bool { return !t.pushes() }) {
		return false, errReadingTeam
	}
	return err == nil, err
}

var errReadingTeam = errors.New("the repository has a team that cannot push, and Gitea tells only an admin who is " +
	"in it. If you can write, give the command in a new comment on the request, or make empanel's account an admin")

type giteaTeam struct {
	Permission string
	Units      map[string]string `json:"units_map"`
}

func (t giteaTeam) pushes() bool {
	return writes(t.Units["repo.code"]) || t.Permission == "admin" || t.Permission == "owner"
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

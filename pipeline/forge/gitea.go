package forge

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/forge/internal/rest"
	"github.com/empanel-dev/empanel/sdk"
)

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
			if mark, name, _ := strings.Cut(strings.TrimSuffix(line, "\t"), " "); (mark == "---" || mark == "+++") && name != "/dev/null" {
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
	reviews = slices.DeleteFunc(reviews, func(r giteaReview) bool { return r.User.Login != me || (r.State == "PENDING") != pending })
	for i, r := range reviews {
		if err := g.api.Do(ctx, http.MethodGet, g.pull(fmt.Sprintf("/reviews/%d/comments", r.ID)), nil, &reviews[i].comments); err != nil {
			return nil, err
		}
	}
	return reviews, err
}

func (g gitea) threads(ctx context.Context, me string) (threads []comment, err error) {
	reviews, err := g.reviews(ctx, me, false)
	for _, r := range reviews {
		for _, c := range r.comments {
			threads = append(threads, comment{id: c.ID, author: c.User.Login, body: c.Body, onLine: true, resolved: c.Resolver != nil})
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

package webhook

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"

	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/review"
	"github.com/empanel-dev/empanel/pipeline/forge"
)

// parse reads an event, and says whether it can start or end a review.
func parse(kind forge.Kind, header http.Header, body []byte) (d review.Delivery, matters bool, err error) {
	switch {
	case kind == forge.GitLab && header.Get("X-Gitlab-Event") == "Merge Request Hook":
		return parseGitLab(body)
	case kind != forge.GitLab && header.Get("X-GitHub-Event") == "pull_request": // Gitea sends GitHub's headers too.
		return parseHub(kind, body)
	}
	return d, false, nil
}

// inProgress is how a title marks a draft on Gitea, unless its operator chose other words.
var inProgress = regexp.MustCompile(`(?i)^(WIP:|\[WIP\])`)

func parseHub(kind forge.Kind, body []byte) (d review.Delivery, matters bool, err error) {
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
	err = json.Unmarshal(body, &event)
	d.Repo, d.Number, d.Head = event.Repository.Name, event.Number, event.Pull.Head.SHA
	if changes := event.Changes; event.Action == "edited" {
		d.Retargeted = changes.Base != nil || changes.Ref != nil
		redrafted := kind == forge.Gitea && changes.Title != nil && inProgress.MatchString(changes.Title.From) != inProgress.MatchString(event.Pull.Title)
		return d, d.Retargeted || redrafted, err
	}
	actions := []string{"opened", "reopened", "synchronize", "synchronized", "ready_for_review", "converted_to_draft", "closed"}
	return d, slices.Contains(actions, event.Action), err
}

func parseGitLab(body []byte) (d review.Delivery, matters bool, err error) {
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
	err = json.Unmarshal(body, &event)
	request := event.Request
	d.Repo, d.Number, d.Head = event.Project.Path, request.IID, request.Last.ID
	if request.Action == "update" {
		d.Retargeted = event.Changes.Target != nil
		return d, d.Retargeted || request.OldRev != "" || event.Changes.Draft != nil, err
	}
	return d, slices.Contains([]string{"open", "reopen", "close", "merge"}, request.Action), err
}

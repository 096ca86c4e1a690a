package forge

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Webhook is the news that a request has changed. Its fields are as the sender gave them, unchecked.
type Webhook struct {
	Repo   string
	Number int
	Head   string
	// Retargeted says that the same head now has another target branch.
	Retargeted bool
	// Commanded says that a new comment may hold a command. There is then no Head.
	Commanded bool
	// Writer is the author of that comment, if the forge says that they can write to the repository.
	Writer string
	// Queued says that Head is a commit that a merge queue has made from the request.
	Queued bool
	// Unsettled says that any request of the repository, or any with Head if that is set, may have lost its verdict:
	// a branch was deleted, or a pipeline began that lacks the status. There is then no Number.
	Unsettled bool
}

// ReadWebhook reads a webhook that a forge of this kind sent, or returns [ErrUnsigned] if it does not prove to know
// the secret. It says whether the event matters, which is one that can start or end a review, or change a status.
func (k Kind) ReadWebhook(header http.Header, body []byte, secret string) (w Webhook, matters bool, err error) {
	s, err := k.software()
	if err != nil {
		return w, false, err
	}
	if got, want := s.signature(header, body, secret); secret == "" || !hmac.Equal([]byte(got), []byte(want)) {
		return w, false, ErrUnsigned
	}
	return s.webhook(header, body)
}

func hubSignature(header http.Header, body []byte, secret string) (got, want string) {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	return header.Get("X-Hub-Signature-256"), fmt.Sprintf("sha256=%x", mac.Sum(nil))
}

// hubEvent has the fields of all events that matter.
type hubEvent struct {
	Action     string
	Number     int
	Repository struct {
		Name string `json:"full_name"`
		// In Gitea's event for a comment, these are the sender's.
		Permissions struct{ Push bool }
	}
	Pull struct {
		Number int
		Title  string
		Head   struct{ SHA string }
	} `json:"pull_request"`
	Changes struct {
		Title *struct{ From string }
		// Base is GitHub's word for the target branch, and Ref is Gitea's.
		Base, Ref *struct{}
	}
	Issue struct {
		Number int
		Pull   *struct{} `json:"pull_request"`
	}
	Comment struct{ Body string }
	Sender  hubUser
	// Review is Gitea's.
	Review  struct{ Content string }
	RefType string `json:"ref_type"`
	Group   struct {
		SHA string `json:"head_sha"`
		Ref string `json:"head_ref"`
	} `json:"merge_group"`
}

// queueRef matches the branch of a merge group. It names the last request in the group.
var queueRef = regexp.MustCompile(`/pr-(\d+)-[0-9a-f]+$`)

// number is that of the event's request, or 0.
func (e hubEvent) number() int {
	if match := queueRef.FindStringSubmatch(e.Group.Ref); match != nil {
		number, _ := strconv.Atoi(match[1])
		return number
	} else if e.Issue.Pull != nil {
		return e.Issue.Number
	}
	return cmp.Or(e.Pull.Number, e.Number)
}

func (e hubEvent) writer() string {
	if e.Action == "created" && e.Issue.Pull != nil && e.Repository.Permissions.Push {
		return e.Sender.Login
	}
	return ""
}

var hubEvents = []string{"pull_request", "issue_comment", "pull_request_review_comment", "merge_group", "delete",
	"pull_request_comment", "pull_request_approved", "pull_request_rejected"}

// hubWebhook makes the reader for a forge on which isDraft says whether a title marks a draft.
func hubWebhook(isDraft func(title string) bool) func(http.Header, []byte) (Webhook, bool, error) {
	return func(header http.Header, body []byte) (Webhook, bool, error) {
		name := header.Get("X-GitHub-Event")
		if !slices.Contains(hubEvents, name) {
			return Webhook{}, false, nil
		}
		var event hubEvent
		err := json.Unmarshal(body, &event)
		w := Webhook{Repo: event.Repository.Name, Number: event.number()}
		switch changes := event.Changes; {
		case name == "delete":
			w.Unsettled = event.RefType == "branch"
		case name == "merge_group":
			w.Head, w.Queued = event.Group.SHA, event.Action == "checks_requested"
		case name != "pull_request" && event.Action == "reviewed": // Gitea does not send a review's comments.
			w.Commanded = !strings.HasPrefix(event.Review.Content, reviewStart)
		case name != "pull_request":
			w.Writer = event.writer()
			w.Commanded = event.Action == "created" && w.Number > 0 && commandStart.MatchString(event.Comment.Body)
		case event.Action == "edited":
			w.Head, w.Retargeted = event.Pull.Head.SHA, changes.Base != nil || changes.Ref != nil
			redrafted := changes.Title != nil && isDraft(changes.Title.From) != isDraft(event.Pull.Title)
			return w, w.Retargeted || redrafted, err
		default:
			w.Head = event.Pull.Head.SHA
			return w, slices.Contains([]string{
				"opened", "reopened", "synchronize", "synchronized", "ready_for_review", "converted_to_draft", "closed",
			}, event.Action), err
		}
		return w, w.Unsettled || w.Queued || w.Commanded, err
	}
}

func gitlabWebhook(header http.Header, body []byte) (Webhook, bool, error) {
	name := header.Get("X-Gitlab-Event")
	if name != "Merge Request Hook" && name != "Note Hook" && name != "Pipeline Hook" {
		return Webhook{}, false, nil
	}
	var event struct {
		Project struct {
			Path string `json:"path_with_namespace"`
		}
		Request struct {
			IID            int
			Action, OldRev string
			// These are a note's and a pipeline's.
			Note, SHA, Status string
			Last              struct{ ID string } `json:"last_commit"`
		} `json:"object_attributes"`
		Noted   struct{ IID int } `json:"merge_request"`
		Changes struct {
			Draft  *struct{}
			Target *struct{} `json:"target_branch"`
		}
	}
	err := json.Unmarshal(body, &event)
	request := event.Request
	switch name {
	case "Pipeline Hook":
		begins := request.Status == "pending" || request.Status == "running"
		return Webhook{Repo: event.Project.Path, Head: request.SHA, Unsettled: begins}, begins, err
	case "Note Hook":
		w := Webhook{Repo: event.Project.Path, Number: event.Noted.IID}
		w.Commanded = w.Number > 0 && request.Action != "update" && commandStart.MatchString(request.Note)
		return w, w.Commanded, err
	}
	w := Webhook{Repo: event.Project.Path, Number: request.IID, Head: request.Last.ID}
	if request.Action == "update" {
		w.Retargeted = event.Changes.Target != nil
		return w, w.Retargeted || request.OldRev != "" || event.Changes.Draft != nil, err
	}
	return w, slices.Contains([]string{"open", "reopen", "close", "merge"}, request.Action), err
}

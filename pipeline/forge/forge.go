// Package forge reads pull requests from GitHub, GitLab and Gitea, and publishes reviews on them.
// A merge request counts as a pull request.
package forge

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/forge/internal/rest"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
)

// Errors to test for with [errors.Is]. Trying again helps with none of them.
var (
	// ErrNotPublishable is a result that is not complete, or is scripted.
	ErrNotPublishable = errors.New("nothing was published")
	// ErrMoved is a request whose head or target branch is no longer the one that was reviewed.
	ErrMoved = errors.New("the request has changed")
	// ErrBadToken is a token that the forge does not accept at all.
	ErrBadToken = errors.New("the forge refuses the token")
	// ErrReadOnly is a token that may not write, such as that of a fork's workflow.
	ErrReadOnly = errors.New("the token may not write")
	// ErrRecord is a summary comment whose memory of the request was edited, or is of a newer version.
	ErrRecord = errors.New("the hidden record in the summary comment cannot be read")
	// ErrUnsigned is a webhook that was not sent with the secret.
	ErrUnsigned = errors.New("the webhook is not signed with the secret")
)

// Ref names a pull request. It holds no secret.
type Ref struct {
	Kind Kind
	// API is an address such as https://api.github.com, https://gitlab.com/api/v4 or https://HOST/api/v1.
	API string
	// Repo is owner/name, or a GitLab project's whole path.
	Repo   string
	Number int
}

func (r Ref) String() string { return fmt.Sprintf("%s#%d", r.Repo, r.Number) }

var (
	apiSuffix    = regexp.MustCompile(`/api/v\d$`)
	repoPath     = regexp.MustCompile(`^[\w.-]+(/[\w.-]+)+$`)
	pipelineName = regexp.MustCompile(`^[\w.-]{0,64}$`)
)

// trimAPI gives the site of an API that lies at /api/vN below it.
func trimAPI(api string) string { return apiSuffix.ReplaceAllString(api, "") }

// Request is a pull request as it stands.
type Request struct {
	Title       string
	Description string
	Author      string
	Open        bool
	Draft       bool
	Fork        bool
	// Branch names the branch that holds the change, in the fork if there is one. The author chose it. It is "" for
	// a request that was made without one.
	Branch string
	// Target names the branch that it is to be merged into.
	Target string
	// Base is the tip of the target branch, or for a closed request a commit of it. The change is what Head has
	// since its merge base with it.
	Base, Head string

	Number int
	// Repo is the repository's present name, and URL the request's page.
	Repo, URL string
	Merged    bool
	Updated   time.Time
}

// Context gives the title and the description, for pipeline.Request.Context.
func (r Request) Context() []pipeline.Context {
	text := strings.TrimSpace(r.Title + "\n\n" + r.Description)
	return []pipeline.Context{{Title: "The pull request's title and description, by its author", Text: text}}
}

// Client works on one pull request. Its methods may be called concurrently, but two that publish
// one pipeline on it at the same moment may both post.
type Client struct {
	*site
	ref     Ref
	service service
	// reviewed has no Head unless the client came from For.
	reviewed Request
	failOn   sdk.Severity
}

// Options says who publishes.
type Options struct {
	// Token goes only to the forge at the ref's API. Without one, a public request can be read.
	Token string
	// Pipeline, if set, gives the review a summary, threads and a status "empanel/NAME" of its own.
	// It is not taken from a result, because a review that gives none owes its status too.
	Pipeline string
	// Renewing, if set, is asked before each request for a token in place of Token.
	Renewing interface {
		Token(context.Context) (string, error)
	}
}

// New checks its arguments and makes no request.
func New(ref Ref, options Options) (*Client, error) {
	s, err := NewSite(ref.Kind, ref.API, options)
	if err != nil {
		return nil, err
	}
	return s.Client(ref.Repo, ref.Number)
}

// For returns a client for a review of the request as it was read. Once the request has another target branch,
// that client publishes nothing and passes nothing, and returns [ErrMoved].
func (c *Client) For(request Request) *Client {
	bound := *c
	bound.reviewed, bound.reviewed.Number = request, c.ref.Number
	return &bound
}

// Gating returns a client whose summary says if a finding at or above failOn fails the status, and what to do then.
func (c *Client) Gating(failOn sdk.Severity) *Client {
	gating := *c
	gating.failOn = failOn
	return &gating
}

// moved says how the request differs from the one that was reviewed at the head.
func (c *Client) moved(now Request, head string) error {
	switch was := c.reviewed.Target; {
	case now.Head != head:
		return fmt.Errorf("%w: %.12s was reviewed, and it has a newer commit, %.12s", ErrMoved, head, now.Head)
	case was != "" && now.Target != was:
		return fmt.Errorf("%w: it was reviewed against the base branch %s, and its base is now %s",
			ErrMoved, was, now.Target)
	}
	return nil
}

// Read returns the request as it stands.
func (c *Client) Read(ctx context.Context) (Request, error) {
	request, err := c.read(ctx)
	if err != nil || !request.Open || request.Target == "" || c.software.givesTip {
		return request, err
	}
	// The request itself names the commit that its target had at the last push.
	switch tip, err := c.service.tip(ctx, request.Target); {
	case tip != "":
		request.Base = tip
	case err != nil && !rest.Refused(err, http.StatusNotFound): // The branch has just been deleted.
		return Request{}, fmt.Errorf("cannot read the branch %s, which %s is for: %w", request.Target, c.ref, err)
	}
	return request, nil
}

// read is Read for those who need no Base.
func (c *Client) read(ctx context.Context) (Request, error) {
	request, err := c.service.read(ctx)
	switch {
	case rest.Refused(err, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound):
		return Request{}, fmt.Errorf(
			"cannot read %s; check its number, and that the token is valid and may read it: %w", c.ref, err)
	case err != nil:
		return Request{}, fmt.Errorf("cannot read %s: %w", c.ref, err)
	case request.Base == "" || request.Head == "":
		return Request{}, fmt.Errorf("the forge names no commits for %s; if it was just opened, try again", c.ref)
	}
	request.Number = c.ref.Number
	request.URL = cmp.Or(request.URL, fmt.Sprint(c.address, "/", c.ref.Repo, c.software.requestPath, c.ref.Number))
	return request, nil
}

// Fetch brings commits of the request's repository into a mirror in the state folder. It makes no
// call to the API unless that fails, and none at all for commits that the mirror has.
func (c *Client) Fetch(ctx context.Context, stateDir string, commits ...string) (*snapshot.Mirror, error) {
	token, err := c.api.Token(ctx)
	if err != nil {
		return nil, err
	}
	// The address is not taken from the forge's answer, so that no answer can send the token elsewhere.
	remote := snapshot.Remote{URL: c.address + "/" + c.ref.Repo + ".git"}
	if token != "" {
		// GitHub wants this name for an app's token, and the others take any.
		remote.Authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte("x-access-token:"+token))
	}
	mirror, err := snapshot.Fetch(ctx, stateDir, remote, commits...)
	if err != nil {
		if now, _ := c.service.read(ctx); c.isRepo(now.Repo) && !strings.EqualFold(now.Repo, c.ref.Repo) {
			remote.URL = c.address + "/" + now.Repo + ".git" // It was renamed.
			return snapshot.Fetch(ctx, stateDir, remote, commits...)
		}
	}
	return mirror, err
}

// persist runs step again while the forge leaves it unsure what a write did. The pause lets a write
// that is still under way show.
func (c *Client) persist(ctx context.Context, step func() error) error {
	for try := 1; ; try++ {
		if err := step(); !errors.Is(err, rest.ErrUnsure) || try == 3 {
			return err
		}
		if err := c.api.Sleep(ctx, time.Duration(try)*10*time.Second); err != nil {
			return err
		}
	}
}

func readOnly(err error) error {
	if rest.Refused(err, http.StatusForbidden) {
		return fmt.Errorf("%w: %w", ErrReadOnly, err)
	}
	return err
}

// Package forge reads pull requests from GitHub, GitLab and Gitea, and publishes reviews on them.
// A merge request counts as a pull request.
package forge

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/forge/internal/rest"
	"github.com/empanel-dev/empanel/pipeline/report"
	"github.com/empanel-dev/empanel/pipeline/snapshot"
	"github.com/empanel-dev/empanel/sdk"
)

// Errors to test for with [errors.Is]. Trying again helps with none of them.
var (
	// ErrNotPublishable is a result that is not complete, or is scripted.
	ErrNotPublishable = errors.New("nothing was published")
	// ErrMoved is a request whose head is no longer the commit that was reviewed.
	ErrMoved = errors.New("the request has a newer commit")
	// ErrReadOnly is a token that may not write, such as that of a fork's workflow.
	ErrReadOnly = errors.New("the token may not write")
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
	beyondBMP    = regexp.MustCompile(`[^\x00-\x{FFFF}]`)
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
	// Target names the branch that it is to be merged into.
	Target string
	// Base is a commit of the target branch. The change is what Head has since its merge base with it.
	Base, Head string
}

// Context gives the title and the description, for pipeline.Request.Context.
func (r Request) Context() []pipeline.Context {
	text := strings.TrimSpace(r.Title + "\n\n" + r.Description)
	return []pipeline.Context{{Title: "The pull request's title and description, by its author", Text: text}}
}

// Client works on one pull request. Its methods may be called concurrently, but two that publish
// one pipeline on it at the same moment may both post.
type Client struct {
	ref      Ref
	pipeline string
	// cloneURL is not taken from the forge's answer, so that no answer can send the token elsewhere.
	cloneURL string
	api      *rest.Client
	service  service
}

// Options says who publishes.
type Options struct {
	// Token goes only to the forge at the ref's API. Without one, a public request can be read.
	Token string
	// Pipeline, if set, gives the review a summary, threads and a status "empanel/NAME" of its own.
	// It is not taken from a result, because a review that gives none owes its status too.
	Pipeline string
}

// New checks its arguments and makes no request.
func New(ref Ref, options Options) (*Client, error) {
	ref.API = strings.TrimRight(ref.API, "/")
	u, err := url.Parse(ref.API)
	s, unknown := ref.Kind.software()
	switch parts := strings.Split(ref.Repo, "/"); {
	case err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "",
		u.Scheme != "https" && u.Scheme != "http":
		return nil, errors.New("a forge's API address must be http(s)://HOST/PATH, with no login in it")
	case !repoPath.MatchString(ref.Repo) || slices.Contains(parts, ".") || slices.Contains(parts, ".."),
		len(parts) > 2 && (unknown != nil || !s.nested):
		return nil, fmt.Errorf("%q is not a repository's owner/name", ref.Repo)
	case ref.Number < 1:
		return nil, fmt.Errorf("%d is not a pull request's number", ref.Number)
	case !pipelineName.MatchString(options.Pipeline):
		return nil, fmt.Errorf("%q is not a pipeline's name, "+
			"which has up to 64 letters, digits, dots, hyphens and underscores", options.Pipeline)
	case unknown != nil:
		return nil, unknown
	}
	api := &rest.Client{Base: ref.API, Token: strings.TrimSpace(options.Token), Sleep: rest.Sleep}
	cloneURL := s.site(ref.API) + "/" + ref.Repo + ".git"
	return &Client{ref, strings.ToLower(options.Pipeline), cloneURL, api, s.service(api, ref)}, nil
}

// Read returns the request as it stands.
func (c *Client) Read(ctx context.Context) (Request, error) {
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
	return request, nil
}

// Fetch brings commits of the request's repository into a mirror in the state folder. It makes no
// call to the API, and none at all for commits that the mirror has.
func (c *Client) Fetch(ctx context.Context, stateDir string, commits ...string) (*snapshot.Mirror, error) {
	remote := snapshot.Remote{URL: c.cloneURL}
	if c.api.Token != "" {
		// GitHub wants this name for an app's token, and the others take any.
		remote.Authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte("x-access-token:"+c.api.Token))
	}
	return snapshot.Fetch(ctx, stateDir, remote, commits...)
}

// The states of a commit status, in GitHub's words.
const (
	pending = "pending"
	success = "success"
	failure = "failure"
)

// SetPending says in the commit's status that its review has begun.
func (c *Client) SetPending(ctx context.Context, commit string) error {
	return c.setStatus(ctx, commit, pending, "The review is running.")
}

// SetFailed says in the commit's status why its review gave no result, or could not be published.
func (c *Client) SetFailed(ctx context.Context, commit, why string) error {
	why = strings.Join(strings.Fields(pipeline.Mask(why)), " ")
	return c.setStatus(ctx, commit, failure, "The review did not finish: "+report.Line(why))
}

// SetStatus sets the status of the result's head commit. It fails for a result that is unfinished or
// scripted, or has a finding at or above failOn, if that is set. An empty one passes, or a change to a
// lock file alone could never be merged; its status says that nothing was reviewed, and why.
func (c *Client) SetStatus(ctx context.Context, result *pipeline.Result, failOn sdk.Severity) error {
	state := failure
	finished := result.Status == pipeline.Complete || result.Status == pipeline.Empty
	if finished && !result.Scripted && (failOn == "" || !result.Reaches(failOn)) {
		state = success
	}
	description := report.Verdict(result)
	if result.Status == pipeline.Empty && len(result.Files) > 0 {
		var reasons []string
		for _, f := range result.Files {
			reasons = append(reasons, f.Reason)
		}
		slices.Sort(reasons)
		description += " Reasons: " + strings.Join(slices.Compact(reasons), "; ") + "."
	}
	return c.setStatus(ctx, result.Change.HeadCommit, state, description)
}

func (c *Client) setStatus(ctx context.Context, commit, state, description string) error {
	if commit == "" {
		return errors.New("cannot set a status: what was reviewed is not a commit")
	}
	// GitHub refuses a status with an emoji, which an error may quote.
	description = fmt.Sprintf("%.140s", beyondBMP.ReplaceAllString(description, "?"))
	name := strings.TrimSuffix("empanel/"+c.pipeline, "/")
	// Only the newest status of a name is shown, so one that is set twice does no harm.
	err := c.persist(ctx, func() error { return c.service.status(ctx, commit, name, state, description) })
	if err != nil {
		return fmt.Errorf("cannot set the status of commit %.12s: %w", commit, readOnly(err))
	}
	return nil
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

package forge

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline/forge/internal/rest"
	"github.com/empanel-dev/empanel/sdk"
)

// Kind is a forge's software.
type Kind string

// kinds lists a forge after any that it imitates, so one that is to be recognised is sought from the end.
var kinds = []*software{
	githubSoftware,
	gitlabSoftware,
	giteaSoftware,
}

// software is all that is particular to a kind. Each has a file, and no other code asks which kind a forge is.
type software struct {
	kind    Kind
	service func(*rest.Client, Ref) service
	// nested says that a repository's path may have more parts than owner/name.
	nested bool
	// api gives the address of a site's API, and site that of an API's pages and repositories.
	api  func(site address) string
	site func(api string) string
	// page matches the path of a request's page. Its groups are the forge's folder, the repository and the number.
	page *regexp.Regexp
	// requestPath lies between a repository and a number in that path, and noteAnchor between it and a comment's id.
	requestPath, noteAnchor string
	// givesTip says that a request's base commit is the tip of its target.
	givesTip bool
	// hostedPace is the wait before each write to the public service.
	hostedPace time.Duration
	// probe is a route of the API that answers in JSON on this kind alone, if only to ask for a login.
	probe string

	// hosted is the host of the public service, if there is one. The user names another in hostVariable, where
	// hostDefault counts as none. The variables in hostedTokens and hostTokens hold their tokens.
	hosted, hostVariable, hostDefault string
	hostedTokens, hostTokens          []string
	// hostedLike ends the hosts of tenants, which take the hosted one's variables too.
	hostedLike string
	// aliases are other names of the hosted one.
	aliases []string
	// login is asked when no variable holds a token. It may find one, and says how to give one.
	login func(ctx context.Context, at home, ownJob bool) (token, advice string)
	// job reads the variables of this kind's CI, and number finds the request that started the job, or 0.
	job    func(environment) (job, bool)
	number func(environment) (int, error)

	// signature gives what a webhook has to prove its sender, and what it must be.
	signature func(header http.Header, body []byte, secret string) (got, want string)
	webhook   func(header http.Header, body []byte) (w Webhook, matters bool, err error)
}

// service is a kind's API. It decides nothing.
type service interface {
	read(ctx context.Context) (Request, error)
	tip(ctx context.Context, branch string) (string, error)
	// requests and repos are as in Site.
	requests(ctx context.Context, since time.Time, all bool) ([]Request, error)
	repos(ctx context.Context, busy bool) ([]string, error)
	// diff returns the forge's own hunks, which alone say where it takes a comment.
	diff(ctx context.Context) ([]sdk.File, error)
	// user returns the login of the token's user.
	user(ctx context.Context) (string, error)
	// notes returns the comments on the request as a whole, and threads the first of each on a line.
	notes(ctx context.Context) ([]comment, error)
	threads(ctx context.Context, me string) ([]comment, error)
	// talk returns every comment, replies included.
	talk(ctx context.Context) ([]comment, error)
	// canWrite reports whether the comment's author can push to the repository.
	canWrite(ctx context.Context, by comment) (bool, error)
	addNote(ctx context.Context, body string) (comment, error)
	// reply answers in the comment's thread if it can, and else on the request.
	reply(ctx context.Context, to comment, body string) error
	// addThreads may leave out drafts that the forge refuses, and then returns errRefused.
	addThreads(ctx context.Context, head, me string, drafts []draft) error
	edit(ctx context.Context, c comment, body string) error
	// resolve returns errors.ErrUnsupported if the forge or the token cannot.
	resolve(ctx context.Context, c comment, resolved bool) error
	// suggestion returns the fence tag that replaces the anchor's lines, or "".
	suggestion(a anchor) string
	status(ctx context.Context, commit string, s status) error
	statuses(ctx context.Context, commit string) ([]status, error)
}

func (k Kind) software() (*software, error) {
	for _, s := range kinds {
		if s.kind == k {
			return s, nil
		}
	}
	known := listKinds("and", func(s *software) string { return string(s.kind) })
	return nil, fmt.Errorf("the kind of forge %q is not one of %s", k, known)
}

func listKinds(conjunction string, name func(*software) string) string {
	var names []string
	for _, s := range kinds {
		names = append(names, name(s))
	}
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " " + conjunction + " " + names[last]
}

// HostedAPI is the address of the API of the kind's public service, or "" if it has none.
func (k Kind) HostedAPI() string {
	if s, err := k.software(); err == nil && s.hosted != "" {
		return s.home(s.hosted).api
	}
	return ""
}

package forge

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/empanel-dev/empanel/pipeline/forge/internal/rest"
)

// Site is a whole forge, as one token sees it. Its clients share what it has learned of that token.
type Site struct{ *site }

type site struct {
	software *software
	// address is that of its pages and repositories.
	address  string
	api      *rest.Client
	pipeline string
	login    atomic.Pointer[string]
}

// NewSite checks its arguments and makes no request. The API's address is as in [Ref].
func NewSite(kind Kind, api string, options Options) (Site, error) {
	api = strings.TrimRight(api, "/")
	u, err := url.Parse(api)
	s, unknown := kind.software()
	switch {
	case err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Fragment != "",
		u.Scheme != "https" && u.Scheme != "http":
		return Site{}, errors.New("a forge's API address must be http(s)://HOST/PATH, with no login in it")
	case !pipelineName.MatchString(options.Pipeline):
		return Site{}, fmt.Errorf("%q is not a pipeline's name, "+
			"which has up to 64 letters, digits, dots, hyphens and underscores", options.Pipeline)
	case unknown != nil:
		return Site{}, unknown
	}
	client := &rest.Client{Base: api, Sleep: rest.Sleep}
	client.Token = func(context.Context) (string, error) { return strings.TrimSpace(options.Token), nil }
	if options.Renewing != nil {
		client.Token = options.Renewing.Token
	}
	if api == kind.HostedAPI() {
		client.Pace = s.hostedPace
	}
	return Site{&site{software: s, address: s.site(api), api: client, pipeline: strings.ToLower(options.Pipeline)}}, nil
}

func (s *site) isRepo(name string) bool {
	parts := strings.Split(name, "/")
	return repoPath.MatchString(name) && !slices.Contains(parts, ".") && !slices.Contains(parts, "..") &&
		(len(parts) == 2 || s.software.nested)
}

// Client returns the client of one pull request.
func (s Site) Client(repo string, number int) (*Client, error) {
	if !s.isRepo(repo) {
		return nil, fmt.Errorf("%q is not a repository's owner/name", repo)
	} else if number < 1 {
		return nil, fmt.Errorf("%d is not a pull request's number", number)
	}
	ref := Ref{s.software.kind, s.api.Base, repo, number}
	return &Client{site: s.site, ref: ref, service: s.software.service(s.api, ref)}, nil
}

// whole serves the routes that name no repository.
func (s *site) whole() service { return s.software.service(s.api, Ref{API: s.api.Base}) }

// me returns the login of the token's user.
func (s *site) me(ctx context.Context) (string, error) {
	if login := s.login.Load(); login != nil {
		return *login, nil
	}
	login, err := s.whole().user(ctx)
	if err == nil {
		s.login.Store(&login)
	}
	return login, err
}

// Check asks the forge whose the token is. It returns [ErrBadToken] if the forge will not say.
func (s Site) Check(ctx context.Context) error {
	_, err := s.whole().user(ctx)
	if rest.Refused(err, http.StatusUnauthorized, http.StatusForbidden) {
		return fmt.Errorf("%w: %w", ErrBadToken, err)
	}
	return err
}

// Repos lists the repositories that the token was given. With busy, it leaves out those that are known to have
// no open request.
func (s Site) Repos(ctx context.Context, busy bool) ([]string, error) {
	return s.whole().repos(ctx, busy)
}

// Requests lists the repository's open requests that were updated since a time, and with all the closed ones too.
// Their Base may not be the tip of their target.
func (s Site) Requests(ctx context.Context, repo string, since time.Time, all bool) ([]Request, error) {
	c, err := s.Client(repo, 1)
	if err != nil {
		return nil, err
	}
	return c.service.requests(ctx, since, all)
}

// Scarce reports whether less than half of the token's rate limit was left at the latest answer.
func (s Site) Scarce() bool { return s.api.Scarce() }

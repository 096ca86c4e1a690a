// Package access holds the server's tokens and apps, and gives a client only for a repository that the settings list.
package access

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/githubapp"
	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/settings"
	"github.com/empanel-dev/empanel/pipeline/forge"
)

// Forges reaches those of the settings. Its methods may be called concurrently.
type Forges struct {
	settings *settings.Settings
	tokens   map[string]string
	apps     map[string]*githubapp.App
	// sites holds a forge.Site for each token: by the forge's name, and for an app also by the account's.
	sites sync.Map
}

// Load reads each forge's token or key. It makes no request.
func Load(s *settings.Settings) (_ *Forges, err error) {
	f := &Forges{settings: s, tokens: map[string]string{}, apps: map[string]*githubapp.App{}}
	for _, name := range s.Names() {
		app := s.Forges[name].App
		if app == nil {
			if f.tokens[name], err = settings.Secret(name, "TOKEN", "the token"); err != nil {
				return nil, err
			}
			continue
		}
		key, err := os.ReadFile(app.KeyFile)
		if err == nil {
			f.apps[name], err = githubapp.New(s.Forges[name].API, app.ID, key)
		}
		if err != nil {
			return nil, fmt.Errorf("forges.%s.app.key_file: %w", name, err)
		}
	}
	return f, nil
}

func (f *Forges) site(name, owner string) (forge.Site, error) {
	app, key := f.apps[name], name
	if app != nil {
		key += "/" + strings.ToLower(owner)
	}
	if site, ok := f.sites.Load(key); ok {
		return site.(forge.Site), nil
	}
	options := forge.Options{Token: f.tokens[name]}
	if app != nil {
		options.Renewing = app.For(owner)
	}
	site, err := forge.NewSite(f.settings.Forges[name].Kind, f.settings.Forges[name].API, options)
	if err == nil {
		f.sites.Store(key, site)
	}
	return site, err
}

// Site returns the forge as the token for the repository sees it.
func (f *Forges) Site(name, repo string) (forge.Site, error) {
	if !f.settings.Forges[name].Lists(repo) {
		return forge.Site{}, fmt.Errorf("this worker's settings do not list %s on the forge %s", repo, name)
	}
	owner, _, _ := strings.Cut(repo, "/")
	return f.site(name, owner)
}

// Client returns that of one pull request.
func (f *Forges) Client(name, repo string, number int) (*forge.Client, error) {
	site, err := f.Site(name, repo)
	if err != nil {
		return nil, err
	}
	return site.Client(repo, number)
}

// Repos returns the repositories that the settings name, and those of the token's that a glob matches.
// With busy, it may leave out those that have no open request. After an error it returns what it has.
func (f *Forges) Repos(ctx context.Context, name string, busy bool) (repos []string, err error) {
	listed := f.settings.Forges[name]
	repos = slices.DeleteFunc(slices.Clone(listed.Repos),
		func(glob string) bool { return strings.ContainsAny(glob, "*?[{") })
	if len(repos) == len(listed.Repos) {
		return repos, nil
	}
	owners := map[string]int64{"": 0}
	if app := f.apps[name]; app != nil {
		if owners, err = app.Installations(ctx); err != nil {
			return repos, err
		}
	}
	for owner := range owners {
		site, siteErr := f.site(name, owner)
		if siteErr != nil {
			return repos, siteErr
		}
		found, listErr := site.Repos(ctx, busy)
		err = errors.Join(err, listErr)
		for _, repo := range found {
			same := func(other string) bool { return strings.EqualFold(other, repo) }
			if listed.Lists(repo) && !slices.ContainsFunc(repos, same) {
				repos = append(repos, repo)
			}
		}
	}
	return repos, err
}

// Refused returns the names of the forges that refuse their token or key. One that does not answer is not among them:
// another worker would do no better, and its reviews wait for it.
func (f *Forges) Refused(ctx context.Context) (names []string) {
	for _, name := range f.settings.Names() {
		var err error
		if app := f.apps[name]; app != nil {
			_, err = app.Installations(ctx)
		} else if site, siteErr := f.site(name, ""); siteErr == nil {
			err = site.Check(ctx)
		}
		if errors.Is(err, forge.ErrBadToken) || errors.Is(err, githubapp.ErrRefused) {
			names = append(names, name)
		}
	}
	return names
}

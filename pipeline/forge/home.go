package forge

import (
	"cmp"
	"context"
	"slices"
	"strings"
)

// home is one forge, with the variables that may hold its token.
type home struct {
	software  *software
	site      address
	api       string
	variables []string
}

func (s *software) home(site string, variables ...string) home {
	if !strings.Contains(site, "://") {
		site = "https://" + site
	}
	a, _ := parseRemote(site)
	return home{s, a, s.api(a), variables}
}

// repo returns the repository that the address names on this forge.
func (h home) repo(a address) (string, bool) {
	if a.scheme == "" { // SSH has a port of its own, and no folder.
		name, _, _ := strings.Cut(h.site.host, ":")
		return a.path, a.host == name
	}
	repo, ok := strings.CutPrefix(a.path, strings.TrimPrefix(h.site.path+"/", "/"))
	return repo, ok && a.host == h.site.host
}

func (h home) holds(a address, repo string) bool {
	name, ok := h.repo(a)
	return ok && strings.EqualFold(name, repo)
}

// environment reads a variable, as os.Getenv does.
type environment func(name string) string

// job is what CI says of the job that we run in.
type job struct {
	// api is "" if it follows from the site. The variables may hold the token.
	site, api string
	variables []string
	// repo is where requests are made, and source, if set, the repository that the job runs for, which may be a fork.
	repo, source string
}

// ci returns the job that we run in, and its forge.
func (env environment) ci() (home, job, bool) {
	for _, s := range slices.Backward(kinds) {
		if j, ok := s.job(env); ok {
			h := s.home(j.site, j.variables...)
			h.api = cmp.Or(j.api, h.api)
			return h, j, true
		}
	}
	return home{}, job{}, false
}

// homes lists the forges that the user or CI has named, and then the hosted ones. A variable's token
// is meant for the first that lists it, so neither a remote nor an address can ask for one.
func (env environment) homes() []home {
	var named, hosted []home
	for _, s := range kinds {
		if host := env(s.hostVariable); host != "" && host != s.hostDefault {
			h := s.home(host, s.hostTokens...)
			if s.hostedLike != "" && strings.HasSuffix(h.site.host, s.hostedLike) {
				h.variables = slices.Concat(h.variables, s.hostedTokens)
			}
			named = append(named, h)
		}
		if s.hosted != "" {
			hosted = append(hosted, s.home(s.hosted, s.hostedTokens...))
		}
	}
	if ci, _, ok := env.ci(); ok {
		named = append(named, ci)
	}
	return append(named, hosted...)
}

func (env environment) token(ctx context.Context, at home, homes []home) (token, advice string) {
	var claimed []string
	for _, h := range homes {
		for _, name := range h.variables {
			token := strings.TrimSpace(env(name))
			if token != "" && h.api == at.api && !slices.Contains(claimed, name) {
				return token, ""
			}
		}
		claimed = append(claimed, h.variables...)
	}
	ci, _, inCI := env.ci()
	return at.software.login(ctx, at, inCI && ci.api == at.api)
}

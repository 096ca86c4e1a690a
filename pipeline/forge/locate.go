package forge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Found is a pull request, and how to reach it.
type Found struct {
	Ref
	// Token is "" if none is meant for this forge. Advice then says how to give one.
	Token, Advice string
	// Ours says that one of the remotes is the request's repository.
	Ours bool
	// Queued is the commit that a merge queue has made from the request, if that is what started the job.
	Queued string
	// Writer is as in [Webhook], if a comment started the job.
	Writer string
}

// Locate finds a request by its number, by its address, or for "" from the variables of CI, as `empanel review --pr`
// does. The remotes are the checkout's addresses, the likeliest first. It may ask a remote's host what forge it is,
// and the forge's own command, such as gh, for a token.
func Locate(ctx context.Context, arg string, remotes []string, getenv func(string) string) (Found, error) {
	env := environment(getenv)
	var repos []address
	for _, remote := range remotes {
		if repo, ok := parseRemote(remote); ok {
			repos = append(repos, repo)
		}
	}
	homes := env.homes()
	ci, job, inCI := env.ci()
	// A job may work in a checkout of another repository.
	aboutJob := inCI && (len(repos) == 0 || slices.ContainsFunc(repos, func(a address) bool {
		return ci.holds(a, job.repo) || job.source != "" && ci.holds(a, job.source)
	}))

	at, repo := ci, job.repo
	number, err := strconv.Atoi(strings.TrimLeft(arg, "#!"))
	switch {
	case arg == "" && !inCI:
		return Found{}, errors.New("this is not a job of GitHub Actions, Gitea Actions or GitLab CI; " +
			"name the request with --pr")
	case arg == "":
		if number, err = ci.software.number(env); err == nil && number == 0 {
			err = errors.New("no pull or merge request started this job; " +
				"run it for pull_request or merge_request_event, or name one with --pr")
		}
	case err != nil:
		at, repo, number, err = byURL(arg, homes)
	case aboutJob: // The number is one of the job's repository.
	case len(repos) == 0:
		return Found{}, errors.New("no remote here is on a forge; give --pr the request's whole address")
	default:
		at, repo, err = byRemote(ctx, repos[0], homes)
	}
	if err != nil {
		return Found{}, err
	}
	found := Found{Ref: Ref{Kind: at.software.kind, API: at.api, Repo: repo, Number: number}}
	found.Ours = slices.ContainsFunc(repos, func(a address) bool { return at.holds(a, repo) })
	if event, _ := actionsEvent(env); event.number() == number && at.api == ci.api && repo == job.repo {
		found.Queued, found.Writer = event.Group.SHA, event.writer()
	}
	found.Token, found.Advice = env.token(ctx, at, homes)
	return found, nil
}

// address is a remote's, without its login. The scheme is "" unless it is http or https.
type address struct{ scheme, host, path string }

func (a address) String() string { return strings.TrimSuffix(a.scheme+"://"+a.host+"/"+a.path, "/") }

var scpLike = regexp.MustCompile(`^(?:[^@/]+@)?([^:/]{2,}):([^/].*|/[^/].*)$`)

func parseRemote(remote string) (address, bool) {
	if match := scpLike.FindStringSubmatch(remote); match != nil {
		remote = "ssh://" + match[1] + "/" + match[2]
	}
	u, err := url.Parse(remote)
	if err != nil || u.Host == "" {
		return address{}, false
	}
	a := address{u.Scheme, strings.ToLower(u.Host), strings.TrimSuffix(strings.Trim(u.Path, "/"), ".git")}
	if a.scheme != "http" && a.scheme != "https" {
		a.scheme, a.host = "", strings.ToLower(u.Hostname())
	}
	for _, s := range kinds {
		if slices.Contains(s.aliases, a.host) {
			a.host = s.hosted
		}
	}
	return a, true
}

func byURL(page string, homes []home) (home, string, int, error) {
	a, _ := parseRemote(page)
	var form *software
	var match []string
	for _, s := range kinds {
		// A repository's path can itself read like another kind's page, so the longest match wins.
		if m := s.page.FindStringSubmatch(a.path); m != nil && (match == nil || len(m[0]) > len(match[0])) {
			form, match = s, m
		}
	}
	if match == nil || a.scheme == "" {
		return home{}, "", 0, errors.New(
			"--pr takes a number, or an address that ends in /pull/N, /pulls/N or /-/merge_requests/N")
	}
	number, _ := strconv.Atoi(match[3])
	for _, h := range homes {
		if repo, ok := h.repo(address{a.scheme, a.host, match[1] + match[2]}); ok {
			return h, repo, number, nil
		}
	}
	return form.home(a.scheme + "://" + a.host + "/" + match[1]), match[2], number, nil
}

func byRemote(ctx context.Context, a address, homes []home) (home, string, error) {
	for _, h := range homes {
		if repo, ok := h.repo(a); ok {
			return h, repo, nil
		}
	}
	// No token is sent to a host that nobody has named.
	site := cmp.Or(a.scheme, "https") + "://" + a.host
	client := http.Client{Timeout: 10 * time.Second}
	for _, s := range slices.Backward(kinds) {
		h := s.home(site)
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, h.api+s.probe, nil)
		if err != nil {
			break
		}
		response, err := client.Do(request)
		if err != nil {
			break
		}
		_ = response.Body.Close()
		inJSON := strings.Contains(response.Header.Get("Content-Type"), "json")
		if inJSON && slices.Contains([]int{200, 401, 403}, response.StatusCode) {
			return h, a.path, nil
		}
	}
	return home{}, "", fmt.Errorf("cannot tell what forge %s is; set %s to its address, or give --pr the request's "+
		"whole address", site, listKinds("or", func(s *software) string { return s.hostVariable }))
}

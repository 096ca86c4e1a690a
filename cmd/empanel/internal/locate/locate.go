// Package locate finds the pull request that the user means, and the token meant for its forge.
package locate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/empanel-dev/empanel/pipeline/forge"
)

// Env reads a variable, as os.Getenv does.
type Env func(name string) string

// Found is a pull request, and how to reach it.
type Found struct {
	forge.Ref
	// Token is "" if none is meant for this forge. Advice then says how to give one.
	Token, Advice string
	// Ours says that one of the remotes is the request's repository.
	Ours bool
}

// Request finds a request by its number, by its address, or for "" from the variables of CI.
// The remotes are the checkout's addresses, the likeliest first.
func Request(ctx context.Context, arg string, remotes []string, env Env) (Found, error) {
	var repos []address
	for _, remote := range remotes {
		if repo, ok := parseRemote(remote); ok {
			repos = append(repos, repo)
		}
	}
	homes := env.homes()
	ci, repo, inCI := env.ci()
	// A job may work in a checkout of another repository.
	aboutJob := inCI && (len(repos) == 0 || slices.ContainsFunc(repos, func(a address) bool {
		return ci.holds(a, repo) || ci.holds(a, env("CI_PROJECT_PATH"))
	}))

	var at home
	number, err := strconv.Atoi(strings.TrimLeft(arg, "#!"))
	switch {
	case arg == "" && !inCI:
		return Found{}, errors.New("this is no job of GitHub Actions, Gitea Actions or GitLab CI; name the request with --pr")
	case arg == "":
		at = ci
		number, err = env.number(ci.kind)
	case err != nil:
		at, repo, number, err = byURL(arg, homes)
	case aboutJob:
		at = ci
	case len(repos) == 0:
		return Found{}, errors.New("no remote here is on a forge; give --pr the request's whole address")
	default:
		at, repo, err = byRemote(ctx, repos[0], homes)
	}
	if err != nil {
		return Found{}, err
	}
	found := Found{Ref: forge.Ref{Kind: at.kind, API: at.api, Repo: repo, Number: number}}
	found.Ours = slices.ContainsFunc(repos, func(a address) bool { return at.holds(a, repo) })
	found.Token, found.Advice = env.token(ctx, at, homes)
	return found, nil
}

var pullRef = regexp.MustCompile(`^refs/pull/(\d+)/`)

// number returns that of the request which started this job.
func (env Env) number(kind forge.Kind) (int, error) {
	number, _ := strconv.Atoi(env("CI_MERGE_REQUEST_IID"))
	if match := pullRef.FindStringSubmatch(env("GITHUB_REF")); kind != forge.GitLab && match != nil {
		number, _ = strconv.Atoi(match[1])
	} else if file := env("GITHUB_EVENT_PATH"); kind != forge.GitLab && file != "" {
		var event struct {
			Pull struct{ Number int } `json:"pull_request"`
		}
		data, err := os.ReadFile(file)
		if err == nil {
			err = json.Unmarshal(data, &event)
		}
		if err != nil {
			return 0, fmt.Errorf("cannot read GITHUB_EVENT_PATH: %w; name the request with --pr", err)
		}
		number = event.Pull.Number
	}
	if number == 0 {
		return 0, errors.New("no pull or merge request started this job; run it for pull_request or merge_request_event, or name one with --pr")
	}
	return number, nil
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
	// Other names of the hosted forges.
	a.host = cmp.Or(map[string]string{"www.github.com": "github.com", "ssh.github.com": "github.com", "altssh.gitlab.com": "gitlab.com"}[a.host], a.host)
	return a, true
}

var pullPages = []struct {
	kind forge.Kind
	// The groups are the forge's folder on its host, the repository and the number.
	path *regexp.Regexp
}{
	{forge.GitLab, regexp.MustCompile(`^()(.+)/-/merge_requests/(\d+)(/|$)`)},
	{forge.GitHub, regexp.MustCompile(`^()([^/]+/[^/]+)/pull/(\d+)(/|$)`)},
	{forge.Gitea, regexp.MustCompile(`^(.+/)?([^/]+/[^/]+)/pulls/(\d+)(/|$)`)},
}

func byURL(page string, homes []home) (home, string, int, error) {
	a, _ := parseRemote(page)
	for _, form := range pullPages {
		match := form.path.FindStringSubmatch(a.path)
		if match == nil || a.scheme == "" {
			continue
		}
		number, _ := strconv.Atoi(match[3])
		for _, h := range homes {
			if repo, ok := h.repo(address{a.scheme, a.host, match[1] + match[2]}); ok {
				return h, repo, number, nil
			}
		}
		return newHome(form.kind, a.scheme+"://"+a.host+"/"+match[1]), match[2], number, nil
	}
	return home{}, "", 0, errors.New("--pr takes a number, or an address that ends in /pull/N, /pulls/N or /-/merge_requests/N")
}

func byRemote(ctx context.Context, a address, homes []home) (home, string, error) {
	for _, h := range homes {
		if repo, ok := h.repo(a); ok {
			return h, repo, nil
		}
	}
	// Each kind answers in JSON on a route of its own, if only to ask for a login. No token is sent.
	site := cmp.Or(a.scheme, "https") + "://" + a.host
	client := http.Client{Timeout: 10 * time.Second}
	for _, probe := range []struct {
		kind  forge.Kind
		route string
	}{{forge.Gitea, "/version"}, {forge.GitLab, "/version"}, {forge.GitHub, "/meta"}} {
		h := newHome(probe.kind, site)
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, h.api+probe.route, nil)
		if err != nil {
			break
		}
		response, err := client.Do(request)
		if err != nil {
			break
		}
		_ = response.Body.Close()
		if slices.Contains([]int{200, 401, 403}, response.StatusCode) && strings.Contains(response.Header.Get("Content-Type"), "json") {
			return h, a.path, nil
		}
	}
	return home{}, "", fmt.Errorf("cannot tell what forge %s is; set GH_HOST, GITLAB_HOST or GITEA_HOST to its address, or give --pr the request's whole address", site)
}

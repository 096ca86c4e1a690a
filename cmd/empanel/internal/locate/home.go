package locate

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/empanel-dev/empanel/pipeline/forge"
)

// home is one forge, with the variables that may hold its token.
type home struct {
	kind      forge.Kind
	site      address
	api       string
	variables []string
}

func newHome(kind forge.Kind, site string, variables ...string) home {
	if !strings.Contains(site, "://") {
		site = "https://" + site
	}
	a, _ := parseRemote(site)
	h := home{kind, a, a.String(), variables}
	if kind == forge.GitHub && (a.host == "github.com" || strings.HasSuffix(a.host, ".ghe.com")) {
		h.api = "https://api." + a.host
	} else {
		h.api += map[forge.Kind]string{forge.GitHub: "/api/v3", forge.GitLab: "/api/v4", forge.Gitea: "/api/v1"}[kind]
	}
	return h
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

// ci returns the forge and the repository of the job that we run in.
func (env Env) ci() (h home, repo string, ok bool) {
	if api := strings.TrimRight(env("CI_API_V4_URL"), "/"); api != "" {
		h = newHome(forge.GitLab, strings.TrimSuffix(api, "/api/v4"), "GITLAB_TOKEN")
		return h, cmp.Or(env("CI_MERGE_REQUEST_PROJECT_PATH"), env("CI_PROJECT_PATH")), true
	}
	if env("GITHUB_REPOSITORY") == "" {
		return home{}, "", false
	}
	site, api := cmp.Or(env("GITHUB_SERVER_URL"), "github.com"), strings.TrimRight(env("GITHUB_API_URL"), "/")
	h = newHome(forge.GitHub, site, "GH_TOKEN", "GITHUB_TOKEN")
	if env("GITEA_ACTIONS") != "" || env("FORGEJO_ACTIONS") != "" || strings.HasSuffix(api, "/api/v1") {
		h = newHome(forge.Gitea, site, "GITEA_TOKEN", "GITHUB_TOKEN")
	}
	h.api = cmp.Or(api, h.api)
	return h, env("GITHUB_REPOSITORY"), true
}

// homes lists the forges that the user or CI has named, and then the hosted ones. A variable's token
// is meant for the first that lists it, so neither a remote nor an address can ask for one.
func (env Env) homes() (homes []home) {
	if host := env("GH_HOST"); host != "" && host != "github.com" {
		homes = append(homes, newHome(forge.GitHub, host, "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"))
	}
	if host := env("GITLAB_HOST"); host != "" {
		homes = append(homes, newHome(forge.GitLab, host, "GITLAB_TOKEN"))
	}
	if host := env("GITEA_HOST"); host != "" {
		homes = append(homes, newHome(forge.Gitea, host, "GITEA_TOKEN"))
	}
	if ci, _, ok := env.ci(); ok {
		homes = append(homes, ci)
	}
	return append(homes, newHome(forge.GitHub, "github.com", "GH_TOKEN", "GITHUB_TOKEN"), newHome(forge.GitLab, "gitlab.com", "GITLAB_TOKEN"))
}

func (env Env) token(ctx context.Context, at home, homes []home) (token, advice string) {
	var claimed []string
	for _, h := range homes {
		for _, name := range h.variables {
			if token := strings.TrimSpace(env(name)); token != "" && h.api == at.api && !slices.Contains(claimed, name) {
				return token, ""
			}
		}
		claimed = append(claimed, h.variables...)
	}
	site := at.site.String()
	switch ci, _, inCI := env.ci(); {
	case at.kind == forge.GitLab:
		return "", "set GITLAB_TOKEN to a token with the api scope (CI_JOB_TOKEN cannot post), and outside GitLab CI set GITLAB_HOST=" + site
	case at.kind == forge.Gitea:
		return "", "set GITEA_TOKEN, and outside Gitea Actions set GITEA_HOST=" + site
	case at.site.host == "github.com" || inCI && ci.api == at.api:
		advice = "set GITHUB_TOKEN, or run `gh auth login`"
	default:
		advice = "set GH_ENTERPRISE_TOKEN and GH_HOST=" + site + ", or run `gh auth login`"
	}
	if !strings.HasPrefix(at.api, "https://") {
		return "", advice
	}
	gh := exec.CommandContext(ctx, "gh", "auth", "token", "--hostname="+at.site.host)
	// Given one of these, gh would hand it out for any host.
	gh.Env = append(os.Environ(), "GH_TOKEN=", "GITHUB_TOKEN=", "GH_ENTERPRISE_TOKEN=", "GITHUB_ENTERPRISE_TOKEN=")
	if out, err := gh.Output(); err == nil {
		token = strings.TrimSpace(string(out))
	}
	return token, advice
}

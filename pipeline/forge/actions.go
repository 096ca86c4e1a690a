package forge

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
)

// This file has the variables of GitHub Actions, which Gitea Actions sets too.

func actionsJob(env environment, variables ...string) (job, bool) {
	site, api := cmp.Or(env("GITHUB_SERVER_URL"), "github.com"), strings.TrimRight(env("GITHUB_API_URL"), "/")
	j := job{site: site, api: api, variables: variables, repo: env("GITHUB_REPOSITORY")}
	return j, j.repo != ""
}

var pullRef = regexp.MustCompile(`^refs/pull/(\d+)/`)

func actionsNumber(env environment) (int, error) {
	if match := pullRef.FindStringSubmatch(env("GITHUB_REF")); match != nil {
		return strconv.Atoi(match[1])
	}
	event, err := actionsEvent(env)
	return event.number(), err
}

func actionsEvent(env environment) (event hubEvent, err error) {
	if env("GITHUB_EVENT_PATH") == "" {
		return event, nil
	}
	data, err := os.ReadFile(env("GITHUB_EVENT_PATH"))
	if err = cmp.Or(err, json.Unmarshal(data, &event)); err != nil {
		return event, fmt.Errorf("cannot read GITHUB_EVENT_PATH: %w; name the request with --pr", err)
	}
	return event, nil
}

package forgetest_test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/cmd/internal/forgetest"
	"github.com/empanel-dev/empanel/pipeline/forge"
)

// Only the stand-in's row makes a request: every other forge is known by its name or its address.
func TestEachTokenGoesOnlyToItsOwnForge(t *testing.T) {
	lab := forgetest.Start(t, "gitlab", map[string]string{"a": "a"})
	t.Setenv("PATH", t.TempDir()) // There is no gh to ask.
	event, comment := filepath.Join(t.TempDir(), "event.json"), filepath.Join(t.TempDir(), "event.json")
	if err := errors.Join(os.WriteFile(event, []byte(`{"pull_request": {"number": 9}}`), 0o600),
		os.WriteFile(comment, []byte(`{"issue": {"number": 4, "pull_request": {}}}`), 0o600)); err != nil {
		t.Fatal(err)
	}
	const job = "GITHUB_REPOSITORY=a/b GITHUB_SERVER_URL=https://own.invalid "
	for _, c := range []struct{ arg, remote, env, want string }{
		{"7", "git@github.com:a/b.git", "", "github https://api.github.com a/b#7 GITHUB_TOKEN true"},
		{"#7", "http://me:pw@GitHub.com/a/b/", "", "github https://api.github.com a/b#7 GITHUB_TOKEN true"},
		{"https://github.com/c/d/pull/7#top", "https://github.com/a/b", "",
			"github https://api.github.com c/d#7 GITHUB_TOKEN false"},
		{"https://github.com.invalid/a/b/pull/7", "https://github.com/a/b", "",
			"github https://github.com.invalid/api/v3 a/b#7  false"},
		{"7", "ssh://git@own.invalid:2222/a/b", "GH_HOST=own.invalid",
			"github https://own.invalid/api/v3 a/b#7 GH_ENTERPRISE_TOKEN true"},
		{"7", "https://own.ghe.com/a/b", "GH_HOST=own.ghe.com GH_ENTERPRISE_TOKEN=-",
			"github https://api.own.ghe.com a/b#7 GITHUB_TOKEN true"},
		{"", "", job + "GITHUB_EVENT_PATH=" + comment, "github https://own.invalid/api/v3 a/b#4 GITHUB_TOKEN false"},
		{"!7", "git@gitlab.com:a/b/c.git", "", "gitlab https://gitlab.com/api/v4 a/b/c#7 GITLAB_TOKEN true"},
		{"7", "git@gitlab.com:a/b.git", "GITLAB_HOST=own.invalid", "gitlab https://gitlab.com/api/v4 a/b#7  true"},
		{"https://own.invalid/lab/a/b/-/merge_requests/7/diffs", "", "GITLAB_HOST=own.invalid/lab/",
			"gitlab https://own.invalid/lab/api/v4 a/b#7 GITLAB_TOKEN false"},
		{"http://own.invalid/a/b/pulls/7", "", "GITEA_HOST=own.invalid",
			"gitea https://own.invalid/api/v1 a/b#7 GITEA_TOKEN false"},
		{"https://own.invalid/git/a/b/pulls/7", "", "", "gitea https://own.invalid/git/api/v1 a/b#7  false"},
		{"https://gitlab.com/a/b/pull/3/-/merge_requests/7", "", "",
			"gitlab https://gitlab.com/api/v4 a/b/pull/3#7 GITLAB_TOKEN false"},
		{"7", "git@ssh.github.com:a/b.git", "GH_HOST=github.com",
			"github https://api.github.com a/b#7 GITHUB_TOKEN true"},
		{"", "", job + "CI_API_V4_URL=https://own.invalid/api/v4 CI_PROJECT_PATH=c/d CI_MERGE_REQUEST_IID=6",
			"gitlab https://own.invalid/api/v4 c/d#6 GITLAB_TOKEN false"},
		{"7", lab.URL + "/a/b.git", "", "gitlab " + lab.API + " a/b#7  true"},
		{"", "https://own.invalid/a/b", job + "GITHUB_EVENT_PATH=" + event,
			"github https://own.invalid/api/v3 a/b#9 GITHUB_TOKEN true"},
		{"", "", job + "GITEA_ACTIONS=true GITHUB_REF=refs/pull/8/head",
			"gitea https://own.invalid/api/v1 a/b#8 GITEA_TOKEN false"},
		{"7", "https://github.com/c/d", job, "github https://api.github.com c/d#7  true"},
		{"7", "https://own.invalid/fork/b.git",
			"CI_API_V4_URL=https://own.invalid/api/v4 CI_PROJECT_PATH=fork/b CI_MERGE_REQUEST_PROJECT_PATH=a/b",
			"gitlab https://own.invalid/api/v4 a/b#7 GITLAB_TOKEN false"},
		{"", "", job + "GITHUB_REF=refs/heads/main", "no pull or merge request started this job"},
		{"7", "/srv/git/b.git", "", "no remote here is on a forge"},
		{"https://github.com/a/b/issues/7", "", "", "--pr takes a number"},
	} {
		env := map[string]string{}
		for entry := range strings.FieldsSeq(c.env) {
			name, value, _ := strings.Cut(entry, "=")
			env[name] = value
		}
		for _, name := range []string{"GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITLAB_TOKEN", "GITEA_TOKEN"} {
			env[name] = strings.TrimPrefix(cmp.Or(env[name], name), "-")
		}
		found, err := forge.Locate(t.Context(), c.arg, []string{c.remote}, func(name string) string {
			return env[name]
		})
		got := fmt.Sprintf("%s %s %s %s %t", found.Kind, found.API, found.Ref, found.Token, found.Ours)
		if got != c.want && (err == nil || !strings.HasPrefix(err.Error(), c.want)) {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
}

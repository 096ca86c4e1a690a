package webhook

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/review"
	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/settings"
	"github.com/empanel-dev/empanel/pipeline/forge"
)

const secret, head = "dummy-secret", "0123456789012345678901234567890123456789"

func hub(action, repo, more string) string {
	return fmt.Sprintf(`{"action":%q,"number":7,"repository":{"full_name":%q},`+
		`"pull_request":{"title":"Pay","head":{"sha":%q}}%s}`, action, repo, head, more)
}

func comment(action, body, issue string) string {
	return fmt.Sprintf(`{"action":%q,"repository":{"full_name":"acme/shop"},`+
		`"issue":{"number":7%s},"comment":{"body":%q}}`, action, issue, body)
}

func lab(action, attributes, more string) string {
	return fmt.Sprintf(`{"project":{"path_with_namespace":"acme/web/shop"},`+
		`"object_attributes":{"iid":7,"action":%q,"last_commit":{"id":%q}%s}%s}`, action, head, attributes, more)
}

func TestWebhooks(t *testing.T) {
	seen := map[string]bool{}
	var got *review.Delivery
	h := Handler{Forges: map[string]settings.Forge{}, Secrets: map[string]string{},
		Submit: func(_ context.Context, id string, d review.Delivery) (bool, error) {
			if d.Repo == "acme/down" {
				return false, errors.New("no answer")
			} else if id += d.Forge; seen[id] {
				return false, nil
			}
			seen[id], got = true, &d
			return true, nil
		}}
	for _, kind := range []forge.Kind{forge.GitHub, forge.GitLab, forge.Gitea} {
		h.Forges[string(kind)] = settings.Forge{Kind: kind, API: "https://example.com", Repos: []string{"acme/**"}}
		h.Secrets[string(kind)] = secret
	}
	mux := http.NewServeMux()
	mux.Handle(Route, h)
	const pull, merge, commanded = "pull_request", "Merge Request Hook", "202 accepted github/acme/shop/7 commanded"
	for i, c := range []struct{ forge, event, secret, body, want string }{
		{"github", pull, secret, hub("opened", "Acme/Shop", ""), "202 accepted github/acme/shop/7"},
		{"github", pull, secret, hub("opened", "Acme/Shop", ""), "200 repeated"},
		{"github", pull, secret, hub("synchronize", "acme/shop", ""), "202 accepted github/acme/shop/7"},
		{"github", pull, secret, hub("edited", "acme/shop", `,"changes":{"base":{"ref":{"from":"next"}}}`),
			"202 accepted github/acme/shop/7 retargeted"},
		{"github", pull, secret, hub("edited", "acme/shop", `,"changes":{"title":{"from":"WIP: Pay"}}`), "200 ignored"},
		{"gitea", pull, secret, hub("edited", "acme/shop", `,"changes":{"title":{"from":"WIP: Pay"}}`),
			"202 accepted gitea/acme/shop/7"},
		{"gitea", pull, secret, hub("synchronized", "acme/shop", ""), "202 accepted gitea/acme/shop/7"},
		{"gitlab", merge, secret, lab("open", "", ""), "202 accepted gitlab/acme/web/shop/7"},
		{"gitlab", merge, secret, lab("update", `,"oldrev":"1"`, ""), "202 accepted gitlab/acme/web/shop/7"},
		{"gitlab", merge, secret, lab("update", "", `,"changes":{"draft":{"previous":true}}`),
			"202 accepted gitlab/acme/web/shop/7"},
		{"gitlab", merge, secret, lab("update", "", `,"changes":{"labels":{}}`), "200 ignored"},
		{"github", "issue_comment", secret, comment("created", "/empanel review", `,"pull_request":{}`), commanded},
		{"github", "issue_comment", secret, comment("edited", "/empanel review", `,"pull_request":{}`), "200 ignored"},
		{"github", "issue_comment", secret, comment("created", "> /empanel review", `,"pull_request":{}`),
			"200 ignored"},
		{"github", "issue_comment", secret, comment("created", "/empanel review", ""), "200 ignored"},
		{"github", "pull_request_review_comment", secret,
			hub("created", "acme/shop", `,"comment":{"body":"/empanel ask"}`),
			commanded},
		{"gitea", "pull_request_comment", secret, hub("reviewed", "acme/shop", ""),
			"202 accepted gitea/acme/shop/7 commanded"},
		{"gitea", "pull_request_comment", secret,
			hub("reviewed", "acme/shop", `,"review":{"content":"New findings of empanel in commit 0."}`),
			"200 ignored"},
		{"gitlab", "Note Hook", secret, lab("create", `,"note":"/empanel review"`, `,"merge_request":{"iid":9}`),
			"202 accepted gitlab/acme/web/shop/9 commanded"},
		{"gitlab", "Note Hook", secret, lab("create", `,"note":"/empanel review"`, ""), "200 ignored"},
		{"gitlab", "Pipeline Hook", secret, lab("", `,"status":"running","sha":"`+head+`"`, ""),
			"202 accepted gitlab/acme/web/shop/0"},
		{"gitlab", "Pipeline Hook", secret, lab("", `,"status":"success","sha":"`+head+`"`, ""), "200 ignored"},
		{"gitea", "delete", secret, `{"ref_type":"branch","repository":{"full_name":"acme/shop"}}`,
			"202 accepted gitea/acme/shop/0"},
		{"github", "merge_group", secret, hub("checks_requested", "acme/shop",
			`,"merge_group":{"head_sha":"`+head+`","head_ref":"refs/heads/gh-readonly-queue/pr-1-a/pr-12-ab"}`),
			"202 accepted github/acme/shop/12 queued"},
		{"gitlab", merge, "wrong", lab("reopen", "", ""), "401 unsigned"},
		{"github", pull, "wrong", hub("reopened", "acme/shop", ""), "401 unsigned"},
		{"gitea", pull, "", hub("reopened", "acme/shop", ""), "401 unsigned"},
		{"github", "ping", secret, "{}", "200 ignored"},
		{"github", pull, secret, hub("labeled", "acme/shop", ""), "200 ignored"},
		{"github", pull, secret, hub("opened", "other/shop", ""), "200 unlisted"},
		{"github", pull, secret, hub("opened", "acme/..", ""), "400 malformed"},
		{"github", pull, secret, `{"action":"opened"}`, "400 malformed"},
		{"github", pull, secret, "payload=%7B%7D", "400 malformed"},
		{"github", pull, secret, strings.Repeat(" ", maxBody+1), "413 large"},
		{"github", pull, secret, hub("opened", "acme/down", ""), "503 unavailable"},
		{"other", pull, secret, hub("opened", "acme/shop", ""), "404 unknown"},
	} {
		request := httptest.NewRequest(http.MethodPost, "/hooks/"+c.forge, strings.NewReader(c.body))
		response := httptest.NewRecorder()
		mac := hmac.New(sha256.New, []byte(c.secret))
		mac.Write([]byte(c.body))
		if c.forge == "gitlab" {
			request.Header = http.Header{"X-Gitlab-Event": {c.event}, "X-Gitlab-Token": {c.secret}}
		} else {
			request.Header = http.Header{"X-Github-Event": {c.event},
				"X-Hub-Signature-256": {fmt.Sprintf("sha256=%x", mac.Sum(nil))}}
		}
		got = nil
		mux.ServeHTTP(response, request)
		word, _, _ := strings.Cut(response.Body.String(), ":")
		text := fmt.Sprint(response.Code, " ", word)
		if got != nil && (got.Head == head || got.Commanded || got.Number == 0) {
			text += " " + got.String() + map[bool]string{true: " retargeted"}[got.Retargeted] +
				map[bool]string{true: " commanded"}[got.Commanded] + map[bool]string{true: " queued"}[got.Queued]
		}
		if text != c.want {
			t.Errorf("case %d: got %q, want %q", i, text, c.want)
		}
	}
}

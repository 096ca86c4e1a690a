package main

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/access"
	"github.com/empanel-dev/empanel/cmd/empanel-server/internal/settings"
	"github.com/empanel-dev/empanel/cmd/internal/forgetest"
	"github.com/empanel-dev/empanel/pipeline"
	"github.com/empanel-dev/empanel/pipeline/forge"
	"github.com/empanel-dev/empanel/sdk"
)

// asApp writes settings that reach the stand-in as a GitHub App, and returns their file.
func asApp(t *testing.T, github *forgetest.Server) string {
	github.Set(func(s *forgetest.State) {
		s.Intercept = func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
			switch r.URL.Path {
			case "/api/v3/app/installations":
				fmt.Fprint(w, `[{"id": 5, "account": {"login": "Acme"}}]`)
			case "/api/v3/app/installations/5/access_tokens":
				fmt.Fprintf(w, `{"token": %q, "expires_at": %q}`, forgetest.Token,
					time.Now().Add(time.Hour).Format(time.RFC3339))
			default:
				serve.ServeHTTP(w, r)
			}
		}
	})
	dir, key := t.TempDir(), x509.MarshalPKCS1PrivateKey(must(rsa.GenerateKey(rand.Reader, 1024)))
	file := filepath.Join(dir, "settings.yaml")
	must(0, os.WriteFile(filepath.Join(dir, "app.pem"),
		pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: key}), 0o600))
	must(0, os.WriteFile(file, fmt.Appendf(nil, "version: 1\nconfig: none\nforges:\n"+
		"  work: {kind: github, api: %s, repos: [acme/s*], app: {id: 1, key_file: app.pem}}", github.API), 0o600))
	return file
}

func TestAnAppReportsWhatWasMergedAsItWas(t *testing.T) {
	github := forgetest.Start(t, "github", map[string]string{"a.py": "a\n"})
	head, file := github.Push(map[string]string{"a.py": "b\n"}), asApp(t, github)
	c := must(must(access.Load(must(settings.Load(file)))).Client("work", forgetest.Project, forgetest.Number))
	must(0, must(c.Fetch(t.Context(), t.TempDir(), head)).Close())
	usage := sdk.Usage{Input: 900, CostUSD: 0.25}
	must(c.Publish(t.Context(), &pipeline.Result{
		RunID: "1", StartedAt: time.Now(), Status: pipeline.Complete, Change: pipeline.Change{HeadCommit: head},
		Usage:    usage,
		Findings: []pipeline.Finding{{ID: "a1", Reviewers: []string{"style"}}},
		Stages: []pipeline.Stage{{Members: []pipeline.Member{{Label: "style", State: pipeline.Completed,
			Usage: usage}}}},
	}))
	github.Set(func(s *forgetest.State) { s.Ended = "merged" })
	report := func(args ...string) (string, error) {
		var out strings.Builder
		cmd := command(nil)
		cmd.SetOut(&out)
		cmd.SetArgs(append([]string{"report", "--settings", file}, args...))
		err := cmd.Execute()
		return strings.Join(strings.Fields(out.String()), " "), err
	}
	for args, want := range map[string]string{
		"":                                      "work acme/shop 1 900 $0.25 1 0 0 0 1 0 style 1 900 $0.25 1 0 0 0 1 0",
		"--format json":                         `"merged": 1`,
		"--since 2020-01-01 --until 2020-01-31": "No review was found",
		"other/*":                               "No review was found",
		"--since yesterday":                     "take days such as",
	} {
		if out, err := report(strings.Fields(args)...); !strings.Contains(fmt.Sprint(out, err), want) {
			t.Errorf("report %s gave %s, %v", args, out, err)
		}
	}
	github.Set(func(s *forgetest.State) {
		s.Comments[0].Body = strings.Replace(s.Comments[0].Body, "H4sI", "", 1)
	})
	if out, err := report(); !errors.Is(err, errIncomplete) || !strings.Contains(out, "INCOMPLETE") {
		t.Error(out, err)
	}
}

func TestOnlyARefusalOfTheTokenMakesAWorkerUnready(t *testing.T) {
	github, status := forgetest.Start(t, "github", map[string]string{"a.py": "a\n"}), http.StatusUnauthorized
	github.Set(func(s *forgetest.State) {
		s.Intercept = func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(status) }
	})
	t.Setenv("EMPANEL_WORK_TOKEN", forgetest.Token)
	forges := must(access.Load(&settings.Settings{
		Forges: map[string]settings.Forge{"work": {Kind: forge.GitHub, API: github.API}}}))
	var check tokenCheck
	at := func(second int64) string {
		return fmt.Sprint(check.refused(context.Background(), forges.Refused, time.Unix(second, 0)))
	}
	got := at(0)
	status = http.StatusNotFound
	if got += at(14) + at(15); got != "[work][work][]" {
		t.Error(got)
	}
}

package main

import (
	"encoding/pem"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/empanel-dev/empanel/cmd/internal/forgetest"
	"github.com/empanel-dev/empanel/sdk"
	"github.com/empanel-dev/empanel/sdk/sdktest/mockmodel"
)

const (
	payBefore = "def pay(order):\n    total = order.total\n    return total\n"
	payBuggy  = "def pay(order):\n    total = order.total\n" +
		"    charge(total)\n    charge(total)  # again\n    return total / 0\n"
)

// payBugs has the line of each bug in payBuggy, by the title of its finding.
var payBugs = map[string]string{
	"The order is charged twice": "charge(total)  # again", "Division by zero": "return total / 0",
}

// publisher runs empanel against a mock model that finds the two bugs of payBuggy where it is shown them.
// It quotes the forge's token, which must never be seen again.
type publisher struct {
	*testing.T
	dir, home, token string
	env              []string
	model            *mockmodel.Server
}

func newPublisher(t *testing.T, dir, token string, env ...string) *publisher {
	setup := &testscript.Env{WorkDir: t.TempDir()}
	if err := isolate(setup); err != nil {
		t.Fatal(err)
	}
	p := &publisher{T: t, dir: dir, token: token,
		home: filepath.Join(setup.WorkDir, ".home"), env: append(setup.Vars, env...)}
	p.model = mockmodel.Start(t, func(r mockmodel.Request) mockmodel.Reply {
		switch {
		case strings.Contains(r.Text(), "break the model"):
			return mockmodel.Reply{Status: http.StatusUnauthorized, Text: "no"}
		case r.Task.Kind == "recheck":
			return mockmodel.Verdicts(r, func(c mockmodel.Candidate) map[string]any {
				return map[string]any{"fixed": !strings.Contains(r.Text(), "+     "+payBugs[c.Title])}
			})
		case r.Task.Kind != "review":
			return mockmodel.Agree(r)
		}
		var findings []sdk.Finding
		for title, code := range payBugs {
			if strings.Contains(r.Text(), code) {
				findings = append(findings, sdk.Finding{Path: "pay.py", Line: 1, Severity: sdk.High,
					Confidence: 90, Title: title, Evidence: code, Body: "A mock's finding. " + token})
			}
		}
		return mockmodel.Review(r, findings...)
	})
	p.write(".config/empanel/config.yaml", fmt.Sprintf("version: 1\nexecutor: mock\nmodel: mock/m\n"+
		"executors:\n  mock: {plugin: api, options: {base_url: %q, max_retries: 0}}\n", p.model.URL+"/v1"))
	return p
}

func (p *publisher) write(name, content string) string {
	name = filepath.Join(p.home, name)
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		p.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(content), 0o755); err != nil {
		p.Fatal(err)
	}
	return name
}

// review checks the exit code, and that the output has each of the words.
func (p *publisher) review(code int, args string, words ...string) {
	p.Helper()
	p.run("review", code, args, words...)
}

func (p *publisher) run(command string, code int, args string, words ...string) {
	p.Helper()
	cmd := exec.Command(filepath.Join(p.home, "bin", "empanel"),
		append([]string{command, "--pipeline", "quick"}, strings.Fields(args)...)...)
	cmd.Dir, cmd.Env = p.dir, p.env
	out, _ := cmd.CombinedOutput()
	if got := cmd.ProcessState.ExitCode(); got != code || strings.Contains(string(out), p.token) {
		p.Fatalf("review %s: exit %d, want %d and no token:\n%s", args, got, code, out)
	}
	for _, word := range words {
		if !strings.Contains(string(out), word) {
			p.Fatalf("review %s does not say %q:\n%s", args, word, out)
		}
	}
}

func contents(t *testing.T, dir string) string {
	var all strings.Builder
	err := filepath.WalkDir(dir, func(name string, d fs.DirEntry, err error) error {
		if err != nil || !d.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(name)
		all.WriteString(name + "\n" + string(data))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all.String()
}

func actions(s *forgetest.Server) []string {
	return []string{"GITHUB_ACTIONS=true", "GITHUB_SERVER_URL=" + s.URL,
		"GITHUB_API_URL=" + s.API, "GITHUB_REPOSITORY=" + forgetest.Project,
		"GITHUB_REF=refs/pull/7/merge", "GITHUB_TOKEN=" + forgetest.Token}
}

func TestPublishFromAShallowCheckoutInActions(t *testing.T) {
	t.Parallel()
	s := forgetest.Start(t, "github", map[string]string{"pay.py": payBefore})
	checkout := s.Clone(t, "--depth=1")
	head := s.Push(map[string]string{"pay.py": payBuggy, ".empanel.yaml": "version: 1\nexclude: [pay.py]\n"})
	p := newPublisher(t, checkout.Dir, forgetest.Token, actions(s)...)
	before := contents(t, checkout.Dir)

	s.Set(func(state *forgetest.State) { state.ReadOnly = true })
	p.review(4, "--publish", "The review is saved", "may not write")
	calls := len(p.model.Requests("", ""))
	s.Set(func(state *forgetest.State) { state.ReadOnly = false })
	p.review(1, "--publish --status --fail-on high", "2 posted, 0 already there")

	state := s.State()
	if len(p.model.Requests("", "")) != calls ||
		!strings.Contains(p.model.Requests("review", "")[0].Text(), forgetest.Description) {
		t.Error("the model must be shown the description, and not be called again")
	}
	if len(state.Threads()) != 2 || len(state.Notes()) != 1 ||
		state.Statuses[1].Commit != head || state.States() != "pending failure" {
		t.Errorf("the forge has %+v", state)
	}
	// The request's commits are only in the mirror.
	id := regexp.MustCompile(`id ([0-9a-f]{12})`).FindStringSubmatch(fmt.Sprint(state.Comments))[1]
	ask := exec.Command(filepath.Join(p.home, "bin", "empanel"), "ask", id, "Why?")
	ask.Dir, ask.Env = p.dir, p.env
	if out, err := ask.CombinedOutput(); err != nil ||
		!strings.Contains(p.model.Requests("summary", "ask")[0].Text(), "4+     charge(total)  # again") {
		t.Errorf("ask was not shown the request's diff: %v\n%s", err, out)
	}
	if strings.Contains(fmt.Sprint(state.Comments)+contents(t, filepath.Join(p.home, ".local")), forgetest.Token) {
		t.Error("the token was posted or saved")
	}
	if contents(t, checkout.Dir) != before {
		t.Error("the checkout was written to")
	}
}

func TestAForkFallsBackToAnnotations(t *testing.T) {
	t.Parallel()
	s := forgetest.Start(t, "github", map[string]string{"pay.py": payBefore})
	s.Push(map[string]string{"pay.py": payBuggy})
	s.Set(func(state *forgetest.State) { state.ReadOnly, state.Fork = true, true })
	summary := t.TempDir()
	p := newPublisher(t, t.TempDir(), forgetest.Token,
		append(actions(s), "GITHUB_STEP_SUMMARY="+filepath.Join(summary, "summary.md"))...)
	p.review(0, "--publish --status",
		"\n::error file=pay.py,line=5,endLine=5,title=Division by zero::A mock's finding.")
	if text := contents(t, summary); !strings.Contains(text, "### HIGH: Division by zero") {
		t.Errorf("the job summary is %s", text)
	}
}

func TestOnlyARealCompleteReviewIsPublishedInGitLabCI(t *testing.T) {
	t.Parallel()
	s := forgetest.Start(t, "gitlab", map[string]string{"pay.py": payBefore})
	p := newPublisher(t, s.Clone(t).Dir, forgetest.Token, "CI_API_V4_URL="+s.API,
		"CI_MERGE_REQUEST_PROJECT_PATH="+forgetest.Project, "CI_MERGE_REQUEST_IID=7", "GITLAB_TOKEN="+forgetest.Token)
	p.review(0, "--publish", "Nothing was published. Nothing was reviewed")
	s.Push(map[string]string{"pay.py": payBuggy + "# break the model\n"})
	p.review(3, "--publish --status", "Nothing was published. INCOMPLETE")
	p.review(4, "--publish --status --executor script", "nothing was published. SCRIPTED")
	p.review(0, "--publish --status --dry-run", "Dry run")
	if state := s.State(); len(state.Comments) != 1 || state.States() != "pending failed pending failed" ||
		!strings.Contains(state.Comments[0].Body, "HTTP 401") || !strings.HasSuffix(state.Statuses[1].Link, "#note_1") {
		t.Errorf("the forge has %+v", state)
	}
}

func TestNoEarlierAllClearStandsForAReviewThatDidNotFinish(t *testing.T) {
	t.Parallel()
	s := forgetest.Start(t, "github", map[string]string{"pay.py": payBefore})
	s.Push(map[string]string{"pay.py": payBefore + "# Fine.\n"})
	p := newPublisher(t, t.TempDir(), forgetest.Token, actions(s)...)
	review := func(code int, args, statuses string, outdated bool) {
		t.Helper()
		s.Set(func(state *forgetest.State) { state.Statuses = nil })
		p.review(code, "--publish --status "+args)
		state := s.State()
		if state.States() != statuses || state.Statuses[1].Name != "empanel/quick" ||
			strings.Contains(state.Notes()[0].Body, "Out of date") != outdated {
			t.Errorf("after %q the forge has %+v", args, state)
		}
	}
	review(0, "", "pending success", false)
	review(2, "--config missing.yaml", "pending failure", false)
	s.Set(func(state *forgetest.State) { state.Target = "release" })
	review(2, "--config missing.yaml", "pending failure", true)
	review(0, "", "pending success", false)

	s.Push(map[string]string{"pay.py": payBuggy})
	s.Set(func(state *forgetest.State) { state.NoGit = true })
	review(2, "", "pending failure", true)
	s.Set(func(state *forgetest.State) {
		state.NoGit, state.Intercept = false, func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
			if strings.HasSuffix(r.URL.Path, "/reviews") {
				w.WriteHeader(http.StatusConflict)
				return
			}
			serve.ServeHTTP(w, r)
		}
	})
	review(4, "", "pending failure", true)
	s.Set(func(state *forgetest.State) { state.Intercept = nil })
	review(0, "", "pending success", false)
}

func TestWrongUseOfARequestCallsNoModel(t *testing.T) {
	t.Parallel()
	s := forgetest.Start(t, "github", map[string]string{"pay.py": payBefore})
	s.Push(map[string]string{"pay.py": payBuggy})
	s.Set(func(state *forgetest.State) {
		state.Intercept = func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
			if r.Header.Get("Authorization") != "" {
				t.Errorf("%s was sent a token that is meant for github.com", r.URL)
			}
			serve.ServeHTTP(w, r)
		}
	})
	p := newPublisher(t, s.Clone(t).Dir, forgetest.Token, "GITHUB_TOKEN="+forgetest.Token)
	p.review(2, "--publish", "name the request with --pr")
	p.review(2, "--pr 7 --staged", "leave out")
	p.review(2, "--pr 7 --publish pay.py", "whole request")
	p.review(2, "--pr seven", "takes a number")
	p.review(2, "--pr 0", "not a pull request's number")
	p.review(2, "--pr 7 --publish", "no token", "GH_HOST="+s.URL)
	p.review(2, "--pr "+s.URL+"/acme/shop/pull/7/files", "401", "No token was sent")
	if len(p.model.Requests("", "")) > 0 {
		t.Error("a model was called")
	}
}

func TestTrustCoversOnlyTheCheckoutsOwnRequests(t *testing.T) {
	t.Parallel()
	s := forgetest.Start(t, "github",
		map[string]string{"pay.py": payBefore, ".empanel.yaml": "version: 1\nloop: {verify: [\"true\"]}\n"})
	checkout := s.Clone(t)
	s.Push(map[string]string{"pay.py": payBuggy})
	p := newPublisher(t, checkout.Dir, forgetest.Token, "GH_HOST="+s.URL, "GH_ENTERPRISE_TOKEN="+forgetest.Token)
	p.review(2, "--pr 7 --dry-run", "not trusted")
	trust := exec.Command(filepath.Join(p.home, "bin", "empanel"), "trust", "--yes")
	trust.Dir, trust.Env = p.dir, p.env
	if out, err := trust.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	p.review(0, "--pr 7 pay.py", "acme/shop#7", "Division by zero")
	checkout.Git("remote", "set-url", "origin", s.URL+"/acme/other.git")
	p.review(2, "--pr "+s.URL+"/acme/shop/pull/7 --dry-run", "not trusted")
}

func TestATokenFromGhIsUsedAndMasked(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only on Linux does SSL_CERT_FILE make Go trust the test's server")
	}
	t.Parallel()
	s := forgetest.Start(t, "github", map[string]string{"pay.py": payBefore})
	s.Push(map[string]string{"pay.py": payBuggy})
	secure := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http",
		Host: strings.TrimPrefix(s.URL, "http://")}))
	defer secure.Close()
	p := newPublisher(t, t.TempDir(), forgetest.Token, "GH_ENTERPRISE_TOKEN=meant-for-another-host")
	certificate := p.write("ca.pem",
		string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))
	p.env = append(p.env, "SSL_CERT_FILE="+certificate, "GIT_SSL_CAINFO="+certificate)
	p.write("bin/gh", "#!/bin/sh\necho ${GH_ENTERPRISE_TOKEN:-"+forgetest.Token+"}\n")
	p.review(0, "--log-level trace --publish --pr "+secure.URL+"/acme/shop/pull/7",
		"2 posted", "A mock's finding. [redacted]")
	if strings.Contains(fmt.Sprint(s.State().Comments)+contents(t, filepath.Join(p.home, ".local")), forgetest.Token) {
		t.Error("the token was posted or saved")
	}
}

func TestARequestIsReadFromACheckoutThatHasIt(t *testing.T) {
	t.Parallel()
	s := forgetest.Start(t, "github", map[string]string{"src/a.txt": "a\n"})
	s.Push(map[string]string{"src/a.txt": "b\n", "b.txt": "b\n"})
	checkout := s.Clone(t, "--config=remote.origin.fetch=refs/pull/7/head:refs/pull/7/head")
	p := newPublisher(t, filepath.Join(checkout.Dir, "src"), forgetest.Token, actions(s)...)
	p.review(0, "--pr 7 --dry-run a.txt", "src/a.txt", "1 file would be reviewed")
	if _, err := os.Stat(filepath.Join(p.home, ".local/state/empanel/mirrors")); err == nil {
		t.Error("commits were fetched that the checkout has")
	}
}

func TestAStageIsToldTheBranchOfARequest(t *testing.T) {
	t.Parallel()
	s := forgetest.Start(t, "github", map[string]string{"a.txt": "a\n"})
	s.Push(map[string]string{"a.txt": "b\n"})
	p := newPublisher(t, s.Clone(t).Dir, forgetest.Token, actions(s)...)
	// git stripspace prints its input.
	config := p.write("stages.yaml",
		"stages: [{kind: context, plugin: command, options: {command: [git, stripspace]}}, {kind: review}]")
	p.review(0, "--pr 7 --config "+config)
	if sent := p.model.Requests("review", "")[0].Text(); !strings.Contains(sent, `"branch":"`+forgetest.Branch+`"`) {
		t.Errorf("the stage was not told the branch:\n%s", sent)
	}
}

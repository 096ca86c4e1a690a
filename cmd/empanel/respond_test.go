package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/empanel-dev/empanel/cmd/internal/forgetest"
)

func TestARequestIsRememberedAndCommandedWithNoServerAndNoCache(t *testing.T) {
	t.Parallel()
	s := forgetest.Start(t, "github", map[string]string{"pay.py": payBefore})
	s.Push(map[string]string{"pay.py": payBuggy})
	p := newPublisher(t, t.TempDir(), forgetest.Token, actions(s)...)
	seen := 0
	// job runs on a new machine, and returns the kinds of its calls with their files.
	job := func(command string, code int, args string, words ...string) (calls string) {
		t.Helper()
		if err := os.RemoveAll(filepath.Join(p.home, ".local")); err != nil {
			t.Fatal(err)
		}
		p.run(command, code, "--fail-on high "+args, words...)
		for _, r := range p.model.Requests("", "")[seen:] {
			if seen++; r.Task.Kind == "review" {
				calls += fmt.Sprint(r.Task.Files)
			}
			calls += r.Task.Kind + " "
		}
		return calls
	}
	const gate = "--publish --status --incremental"
	job("review", 1, gate)
	if calls := job("review", 1, gate, "0 posted, 2 already there"); calls != "" {
		t.Error("the same head cost", calls)
	}
	s.Push(map[string]string{"other.py": "other = 1\n"})
	if calls := job("review", 1, gate, "2 still open"); calls != "recheck summary [other.py]review " {
		t.Error("a push to another file cost", calls)
	}

	for _, thread := range s.State().Threads() {
		id := regexp.MustCompile(`id ([0-9a-f]{12})`).FindStringSubmatch(thread.Body)[1]
		s.Say(forgetest.Comment{Author: forgetest.Writer, Body: "/empanel dismiss " + id + " It is meant."})
	}
	if calls := job("respond", 0, ""); calls != "" || !strings.HasSuffix(s.State().States(), "failure success") {
		t.Error(calls, s.State().Statuses)
	}
	s.Say(forgetest.Comment{Author: forgetest.Writer, Body: "/empanel ask Is it safe?"})
	s.Say(forgetest.Comment{Author: forgetest.Writer, Body: "/empanel review"})
	calls := job("respond", 0, "", "no findings")
	state := s.State()
	if !strings.Contains(calls, "[other.py pay.py]review") || !strings.HasSuffix(state.States(), "pending success") ||
		!strings.Contains(fmt.Sprint(state.Comments), "A model wrote this") ||
		!strings.Contains(p.model.Requests("summary", "ask")[0].Text(), "Is it safe?") {
		t.Error(calls, state)
	}

	event := p.write("event.json",
		`{"merge_group": {"head_sha": "`+strings.Repeat("1", 40)+`", "head_ref": "q/pr-7-ab"}}`)
	p.env = append(p.env, "GITHUB_REF=refs/heads/q/pr-7-ab", "GITHUB_EVENT_PATH="+event)
	job("respond", 0, "")
	if queued := s.State().Statuses[len(state.Statuses)]; queued.State != "success" || queued.Commit[:4] != "1111" {
		t.Error(queued)
	}
}

func TestNothingIsPublishedForABaseThatChangedDuringTheReview(t *testing.T) {
	t.Parallel()
	s := forgetest.Start(t, "github", map[string]string{"pay.py": payBefore})
	s.Push(map[string]string{"other.py": "other = 1\n"})
	p := newPublisher(t, t.TempDir(), forgetest.Token, actions(s)...)
	for _, flags := range []string{"--publish --status", "--status"} {
		s.Set(func(state *forgetest.State) {
			state.Target, state.Statuses = "", nil
			state.Intercept = func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
				if serve.ServeHTTP(w, r); strings.Contains(r.URL.Path, "/statuses/") {
					s.Set(func(state *forgetest.State) { state.Target = "release" })
				}
			}
		})
		p.review(4, flags, "reviewed against the base branch main, and its base is now release")
		if state := s.State(); len(state.Comments) > 0 || state.States() != "pending failure" {
			t.Error(flags, state)
		}
	}
}

func TestACommandRunsNoProgramOfTheRepositorysOnAFork(t *testing.T) {
	t.Parallel()
	const lint = "reviewers: {lint: {plugin: command, options: {command: [git, version], format: sarif}}}\n"
	s := forgetest.Start(t, "github", map[string]string{".empanel.yaml": lint})
	s.Push(map[string]string{"pay.py": payBuggy})
	s.Set(func(state *forgetest.State) { state.Fork = true })
	s.Say(forgetest.Comment{Author: forgetest.Writer, Body: "/empanel review"})
	p := newPublisher(t, t.TempDir(), forgetest.Token, actions(s)...)
	p.run("respond", 2, "--fail-on high --trust-base", "--trust-base does not apply")
	if states := s.State().States(); states != "pending failure" || len(p.model.Requests("", "")) > 0 {
		t.Error(states)
	}
}

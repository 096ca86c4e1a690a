//go:build cifiles

// These tests run the required checks of examples/ci. They are here because the stand-in forges are internal to cmd.

package main

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/empanel-dev/empanel/cmd/internal/forgetest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readYAML[T any](t *testing.T, name string) (file T) {
	data, err := os.ReadFile(filepath.Join("../..", name))
	check(t, err)
	check(t, yaml.Unmarshal(data, &file))
	return file
}

// newCI is a publisher with the programs that the scripts call.
func newCI(t *testing.T, dir, token string, env ...string) *publisher {
	p := newPublisher(t, dir, token, env...)
	for _, name := range strings.Fields("bash curl grep tar gzip sha256sum mkdir mktemp cp cat tr od") {
		program, err := exec.LookPath(name)
		check(t, err)
		check(t, os.Symlink(program, filepath.Join(p.home, "bin", name)))
	}
	p.write("release/empanel", "#!/bin/sh\nexec \"$HOME/bin/empanel\" \"$@\"\n")
	p.script(0, `tar -czf "$HOME/release.tar.gz" -C "$HOME/release" empanel`)
	return p
}

// script runs one as a new machine would, with the mock model in place of the example's.
func (p *publisher) script(code int, script string, env ...string) string {
	p.Helper()
	cmd := exec.Command("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = p.dir, slices.Concat(p.env, env, []string{"TMPDIR=" + p.TempDir(),
		"EMPANEL_STATE_DIR=" + p.TempDir(), "EMPANEL_EXECUTOR=mock", "EMPANEL_MODEL=mock/m"})
	out, _ := cmd.CombinedOutput()
	if got := cmd.ProcessState.ExitCode(); got != code || strings.Contains(string(out), p.token) {
		p.Fatalf("exit %d, want %d and no token:\n%s", got, code, out)
	}
	return string(out)
}

type step struct {
	ID, Uses, Run string
	With, Env     map[string]string
}

type concurrency struct {
	Group  string
	Cancel string `yaml:"cancel-in-progress"`
}

type workflow struct {
	On          map[string]struct{ Types []string }
	Concurrency concurrency
	Jobs        struct {
		Review struct {
			If          string
			Concurrency concurrency
			Steps       []step
		}
	}
}

// The events of Actions, with the fields that the examples and empanel read.
func pullEvent(action, state string) object {
	return object{"event_name": "pull_request",
		"event": object{"action": action, "pull_request": object{"number": 7, "state": state}}}
}

func commentEvent(body string) object {
	return object{"event_name": "issue_comment", "event": object{"action": "created", "comment": object{"body": body},
		"issue": object{"number": 7, "pull_request": object{}}}}
}

func replyEvent(body string) object {
	return object{"event_name": "pull_request_review_comment", "event": object{"action": "created",
		"comment": object{"body": body}, "pull_request": object{"number": 7, "state": "open"}}}
}

func queueEvent(commit string) object {
	return object{"event_name": "merge_group", "event": object{"action": "checks_requested",
		"merge_group": object{"head_sha": commit, "head_ref": "refs/heads/gh-readonly-queue/main/pr-7-ab"}}}
}

// job runs the action's script as the workflow would for the event, with no checkout.
func (p *publisher) job(w workflow, github object, code int) {
	p.Helper()
	event := github["event"].(object)
	contexts := object{"github": github, "secrets": object{"EMPANEL_TOKEN": p.token}}
	on, listens := w.On[github["event_name"].(string)]
	if !listens || on.Types != nil && !slices.Contains(on.Types, event["action"].(string)) ||
		!truthy(evaluate(w.Jobs.Review.If, contexts)) {
		p.Fatal("no job runs for", github)
	}
	github["token"] = forgetest.Token
	action := readYAML[struct {
		Inputs map[string]struct{ Default string }
		Runs   struct{ Steps []step }
	}](p.T, "action.yml")
	use, inputs := w.Jobs.Review.Steps[0], object{}
	for name, input := range action.Inputs {
		inputs[asGo.Replace(name)] = expand(cmp.Or(use.With[name], input.Default), contexts)
	}
	contexts["inputs"] = inputs

	temp := p.TempDir()
	check(p.T, os.CopyFS(filepath.Join(temp, "empanel/bin"), os.DirFS(filepath.Join(p.home, "release"))))
	payload, err := json.Marshal(event)
	check(p.T, err)
	env := []string{"RUNNER_TEMP=" + temp, "GITHUB_OUTPUT=" + temp + "/output", "GITHUB_REF=refs/heads/main",
		"GITHUB_STEP_SUMMARY=" + temp + "/summary", "GITHUB_EVENT_PATH=" + p.write("event.json", string(payload))}
	run := action.Runs.Steps[slices.IndexFunc(action.Runs.Steps, func(s step) bool { return s.ID == "review" })]
	for _, variables := range []map[string]string{use.Env, run.Env} {
		for name, value := range variables {
			env = append(env, name+"="+expand(value, contexts))
		}
	}
	p.script(code, run.Run, env...)
}

func wantStatus(t *testing.T, s *forgetest.Server, commit, state, text string) {
	t.Helper()
	all := s.State().Statuses
	if last := all[len(all)-1]; last.Name != "empanel" || last.Commit != commit || last.State != state ||
		!strings.Contains(last.Description, text) {
		t.Fatalf("the status is %+v, want %s with %q on %s", last, state, text, commit)
	}
}

func dismissal(thread forgetest.Comment) string {
	id := regexp.MustCompile(`id ([0-9a-f]{12})`).FindStringSubmatch(thread.Body)[1]
	return "/empanel dismiss " + id + " It's \"meant\"."
}

func TestCIFileForGitHub(t *testing.T) {
	t.Parallel()
	w := readYAML[workflow](t, "examples/ci/github-check.yml")
	s := forgetest.Start(t, "github", map[string]string{"pay.py": payBefore})
	head, queued := s.Push(map[string]string{"pay.py": payBuggy}), strings.Repeat("1", 40)
	p := newCI(t, t.TempDir(), forgetest.Token, actions(s)...)
	say := func(c forgetest.Comment) string {
		c.Author = cmp.Or(c.Author, forgetest.Writer)
		s.Say(c)
		return c.Body
	}
	p.job(w, pullEvent("opened", "open"), 1)
	wantStatus(t, s, head, "failure", "2 findings")
	calls, threads := len(p.model.Requests("", "")), s.State().Threads()
	p.job(w, queueEvent(queued), 0)
	wantStatus(t, s, queued, "failure", "has not passed")

	say(forgetest.Comment{Author: forgetest.Reader, Body: "/empanel override Let me in."})
	p.job(w, commentEvent(say(forgetest.Comment{Body: dismissal(threads[0])})), 0)
	wantStatus(t, s, head, "failure", "1 dismissed")
	reply := forgetest.Comment{Path: "pay.py", ReplyTo: threads[1].ID, Body: "/empanel dismiss No."}
	p.job(w, replyEvent(say(reply)), 0)
	wantStatus(t, s, head, "success", "2 dismissed")
	p.job(w, pullEvent("ready_for_review", "open"), 0)
	wantStatus(t, s, head, "success", "no findings")
	p.job(w, queueEvent(queued), 0)
	wantStatus(t, s, queued, "success", "The request passed")
	if more := len(p.model.Requests("", "")) - calls; more != 0 {
		t.Errorf("%d model calls were made after the first review", more)
	}

	head = s.Push(map[string]string{"other.py": "# break the model\n"})
	p.job(w, pullEvent("synchronize", "open"), 3)
	w.Jobs.Review.Steps[0].With["override-by"] = "lead"
	p.job(w, commentEvent(say(forgetest.Comment{Body: "/empanel override It cannot wait."})), 0)
	wantStatus(t, s, head, "failure", "INCOMPLETE")

	// Another request with this head has passed, and is held until this one is closed.
	s.Set(func(state *forgetest.State) {
		state.Others = []forgetest.Other{{Number: 8, Head: head, Target: "stack"}}
		state.Statuses = append(state.Statuses, forgetest.Status{Commit: head, Name: "empanel", State: "failure",
			Description: "Held by #7 [#8 into stack]"})
		state.Ended = "closed"
	})
	p.job(w, pullEvent("closed", "closed"), 0)
	wantStatus(t, s, head, "success", "[#8 into stack]")
}

func TestCIFilesKeepCommandsAndReviewsApart(t *testing.T) {
	for _, name := range []string{"github-check.yml", "gitea-check.yml"} {
		w := readYAML[workflow](t, "examples/ci/"+name)
		job := w.Jobs.Review
		if len(job.Steps) != 1 || job.Steps[0].Run != "" || job.Concurrency.Cancel != "" {
			t.Errorf("%s must run the action alone, and its job must cancel no other", name)
		}
		onIssue := commentEvent("/empanel review")
		onIssue["event"].(object)["issue"] = object{"number": 8}
		for _, c := range []struct {
			github object
			// want has the run's group, whether it cancels, the job's group and the command.
			want string
		}{
			{pullEvent("edited", "open"), "W-7-reviews true W-7 review"},
			{pullEvent("closed", "closed"), "W-7-reviews true W-7 respond"},
			{pullEvent("edited", "closed"), "W-7-reviews true W-7 respond"},
			{commentEvent("/empanel review"), "W-7-commands false W-7 respond"},
			{replyEvent("/empanel ask Why?"), "W-7-commands false W-7 respond"},
			{queueEvent("ab"), "W--99 false W-99 respond"},
			{commentEvent("> /empanel review"), "W-7-99 false"},
			{replyEvent("Thanks."), "W-7-99 false"},
			{onIssue, "W-8-commands false"},
		} {
			if _, listens := w.On[c.github["event_name"].(string)]; !listens {
				continue
			}
			c.github["workflow"], c.github["run_id"] = "W", 99
			contexts, text := object{"github": c.github}, w.Concurrency.Group+" "+w.Concurrency.Cancel
			if truthy(evaluate(job.If, contexts)) {
				text += " " + job.Concurrency.Group + " " + job.Steps[0].With["command"]
			}
			if got := expand(text, contexts); got != c.want {
				t.Errorf("%s gives %q, want %q, for %v", name, got, c.want, c.github)
			}
		}
	}
}

func TestCIFileForGitLab(t *testing.T) {
	t.Parallel()
	job := readYAML[map[string]struct {
		Variables map[string]string
		Before    []string `yaml:"before_script"`
		Script    []string
	}](t, "examples/ci/gitlab-ci.yml")["empanel-review"]
	s := forgetest.Start(t, "gitlab", map[string]string{"pay.py": payBefore})
	p := newCI(t, s.Clone(t).Dir, forgetest.Token, "CI_API_V4_URL="+s.API, "GITLAB_TOKEN="+forgetest.Token,
		"CI_MERGE_REQUEST_PROJECT_PATH="+forgetest.Project, "CI_MERGE_REQUEST_PROJECT_ID=acme%2Fshop",
		"CI_MERGE_REQUEST_IID=7", "CI_PIPELINE_ID=41")
	archive := filepath.Join(p.home, "release.tar.gz")
	data, err := os.ReadFile(archive)
	check(t, err)
	p.env = append(p.env, "EMPANEL_ARCHIVE="+archive, fmt.Sprintf("EMPANEL_SHA256=%x", sha256.Sum256(data)))
	for name, value := range job.Variables {
		p.env = append(p.env, name+"="+value)
	}
	head := s.Push(map[string]string{"pay.py": payBuggy})
	run := func(code int, words string, env ...string) {
		t.Helper()
		script := strings.Join(slices.Concat(job.Before, job.Script), "\n")
		if out := p.script(code, script, append(env, "CI_COMMIT_SHA="+head)...); !strings.Contains(out, words) {
			t.Fatalf("the job does not say %q:\n%s", words, out)
		}
	}
	s.Set(func(state *forgetest.State) { state.Pipeline = 41 })
	run(0, "ended with 1. The status empanel decides")
	wantStatus(t, s, head, "failed", "2 findings")
	run(1, "set no status", "CI_PIPELINE_ID=4") // The status joins another pipeline.
	run(2, "Check the variable GITLAB_TOKEN", "GITLAB_TOKEN=dummy-expired")
	for _, thread := range s.State().Threads() {
		s.Say(forgetest.Comment{Author: forgetest.Writer, Body: dismissal(thread)})
	}
	run(0, "no findings")
	wantStatus(t, s, head, "success", "no findings")

	// The pass of an earlier try does not count for one that cannot write.
	s.Set(func(state *forgetest.State) {
		state.Intercept = func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
			if strings.Contains(r.URL.Path, "/statuses/") {
				http.Error(w, "{}", http.StatusForbidden)
			} else {
				serve.ServeHTTP(w, r)
			}
		}
	})
	run(4, "set no status")
	s.Set(func(state *forgetest.State) { state.Intercept = nil })

	head = s.Push(map[string]string{"other.py": "# break the model\n"})
	run(0, "ended with 3")
	wantStatus(t, s, head, "failed", "INCOMPLETE")
	s.Say(forgetest.Comment{Author: forgetest.Writer, Body: "/empanel override It cannot wait."})
	run(0, "ended with 3")
	wantStatus(t, s, head, "success", "Overridden by")
}
